package output

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestTableAlignsAndKeepsTextFromSteeringTheTerminal(t *testing.T) {
	table := NewTable("NAME", "STATE", "MESSAGE")
	table.AddCells(Cell{Text: "zürich"}, Cell{Text: "Ready", Tone: Good}, Cell{})
	table.Add("a", "", "two\nlines\x1b[2J")
	var got strings.Builder
	const want = "NAME     STATE   MESSAGE\nzürich   Ready\na                two lines [2J\n"
	if err := table.Print(&got); err != nil || got.String() != want {
		t.Errorf("got %q, %v", &got, err)
	}
}

func TestUnifiedMasksTheCopyOfASecretInAnAnnotation(t *testing.T) {
	secret := func(value string) *unstructured.Unstructured {
		o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": map[string]any{"k": value}}}
		o.SetAnnotations(map[string]string{"copy": value})
		return o
	}
	got := Unified("a", "b", secret("hunter2"), secret("hunter3"))
	if strings.Contains(got, "hunter") || strings.Count(got, "(after)") != 2 {
		t.Errorf("got:\n%s", got)
	}
}
