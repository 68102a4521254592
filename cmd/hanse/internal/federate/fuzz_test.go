package federate

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// FuzzSelector shows that a selector in a parent chooses what kubectl's would.
func FuzzSelector(f *testing.F) {
	for _, seed := range []string{"a=x,a==y", "a!=x,!b", "a in (x,y),b notin (),b", "a=", "a>1"} {
		f.Add(seed, "x")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		ours, err := ParseSelector(text)
		if err != nil {
			return
		}
		want, _ := labels.Parse(text)
		got, err := metav1.LabelSelectorAsSelector(ours.Standard())
		if err != nil {
			t.Fatal(err)
		}
		for _, set := range []labels.Set{{}, {"a": value}, {"b": ""}, {"a": "y", "b": value}} {
			if got.Matches(set) != want.Matches(set) {
				t.Errorf("%s and %s disagree on %v", got, want, set)
			}
		}
	})
}
