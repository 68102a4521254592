package manifests

import (
	"bytes"
	"strings"
	"testing"
)

func TestAliasesAreBounded(t *testing.T) {
	for aliases, refused := range map[int]bool{2: false, 300: true} {
		text := "{apiVersion: v1, kind: A, metadata: {name: a}, a: &a " + strings.Repeat("x", 64<<10) + ", b: [" + strings.Repeat("*a,", aliases) + "]}"
		if _, err := Read(strings.NewReader(text), "-"); (err != nil) != refused || refused && !strings.Contains(err.Error(), "aliases add more than 16 MiB") {
			t.Errorf("%d aliases: got %v", aliases, err)
		}
	}
}

// FuzzRead shows that whatever is read has an identity, and is read the same from its own JSON.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"\ufeff---\r\napiVersion: v1\r\nkind: A\r\nmetadata: &m {name: a, labels: {b: }}\r\nspec: {<<: *m, n: 0x10, t: !!binary AAAA}\r\n---\r\n# end",
		`{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}}]} [{"apiVersion":"v1","kind":"B","metadata":{"name":"b"}}]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Read(bytes.NewReader(data), "-")
		if (err == nil) == (len(objects) == 0) {
			t.Fatalf("got %d objects and %v", len(objects), err)
		}
		for _, o := range objects {
			encoded, err := o.MarshalJSON()
			if err != nil || o.GetName() == "" || o.GetKind() == "" || !strings.HasPrefix(o.Origin, "stdin:") {
				t.Fatalf("got %s from %s: %v", encoded, o.Origin, err)
			}
			if again, err := Read(bytes.NewReader(encoded), "-"); err != nil || len(again) != 1 || again[0].GetName() != o.GetName() {
				t.Errorf("%s reads as %v: %v", encoded, again, err)
			}
		}
	})
}
