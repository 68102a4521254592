package manifests

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	cleanYAML = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    one\n    ---\n    twö\n"
	cleanJSON = `{"apiVersion":"v1","data":{"text":"one\n---\ntwö\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
)

func TestEverySpellingGivesTheSameObject(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanYAML, "\n", "\r\n"))
	for name, text := range map[string]string{
		"clean":            cleanYAML,
		"CRLF":             strings.ReplaceAll("---\n"+cleanYAML+"---\n", "\n", "\r\n"),
		"BOM":              "\ufeff" + cleanYAML,
		"PowerShell":       wide,
		"empty documents":  "# first\n---\n---\n# Source: a.yaml\n" + cleanYAML + "...\n--- # last\nnull\n---\n{}\n",
		"JSON":             "\ufeff\n\t" + cleanJSON + "\r\n",
		"JSON in YAML":     "# comment\n---\n" + cleanJSON + "\n---\n",
		"array":            "[" + cleanJSON + "]",
		"nested Lists":     `{"kind":"List","items":[{"kind":"List","items":[` + cleanJSON + `]},{"kind":"List","items":null}]}`,
		"typed list":       `{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}, data: {text: "one\n---\ntwö\n"}}]}`,
		"key twice inside": strings.Replace(cleanYAML, "  name: a", "  name: b\n  name: a", 1),
	} {
		objects, err := Read(strings.NewReader(text), "-")
		if err != nil || len(objects) != 1 {
			t.Errorf("%s: got %d objects, %v", name, len(objects), err)
		} else if got, _ := json.Marshal(objects[0].Object); string(got) != cleanJSON {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestValuesAreReadAsByKubectl(t *testing.T) {
	objects, err := Read(strings.NewReader("\n---\napiVersion: v1\nkind: X\nmetadata: {name: a}\n"+
		"spec: [0644, yes, 'yes', 2024-01-02, 9007199254740993, 1.5, {80: http}]"), "-")
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(objects[0].Object["spec"])
	if want := `[420,true,"yes","2024-01-02",9007199254740993,1.5,{"80":"http"}]`; string(got) != want || objects[0].Origin != "stdin:3" {
		t.Errorf("got %s at %s, want %s at stdin:3", got, objects[0].Origin, want)
	}
}

func TestErrorsGivePlaceAndCauseAndNoValue(t *testing.T) {
	const head = cleanYAML + "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	for text, want := range map[string]string{
		"":                                           "no objects in stdin",
		"# nothing\n---\n":                           "no objects in stdin",
		"{kind: List, items: []}":                    "no objects in stdin",
		head + "data:\n\ta: hunter2":                 "stdin: line 15: found character that cannot start any token",
		"```yaml\n" + head:                           "a ``` fence",
		head + "data: {a: *hunter2}":                 "names no anchor",
		head + "data: {a: !!int hunter2}":            "line 11 or below",
		head + "data: {a: {{ hunter2 }}}":            "render the template first",
		cleanYAML + cleanYAML:                        "line 10: apiVersion appears twice",
		cleanYAML + "---\nhunter2":                   "stdin:11: this is plain text",
		cleanYAML + "---\npassword: hunter2":         "stdin:11: the object has no kind",
		"{kind: List, items: [{kind: Pod}]}":         "stdin:1, item 1: the Pod needs an apiVersion",
		"{apiVersion: v1, kind: Pod}":                "the Pod has no metadata.name",
		cleanJSON + "\n{\"a\":\n\"hunter2\" 1}":      "line 3: not valid JSON: invalid character after object key:value pair",
		cleanJSON + "\n{\"a\": \"hunter2":            "the JSON ends too early",
		strings.Replace(cleanYAML, "ö", "\xf6", 1):   "not UTF-8",
		strings.Replace(cleanYAML, ": a", ": 12", 1): "metadata.name of the ConfigMap is not a string",

		"{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {version: 1.0}}}": "version in metadata.labels of Pod a is not a string",
	} {
		objects, err := Read(strings.NewReader(text), "-")
		if err == nil || objects != nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %d objects and %v, want an error with %q", text, len(objects), err, want)
		}
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range map[string]string{
		"a.YML": cleanYAML, "empty.yaml": "", "sub/b.json": cleanJSON + cleanJSON, "README.md": "[", ".git/c.yaml": "[", "._a.yaml": "[",
	} {
		write(name, text)
	}
	if objects, err := Read(nil, dir); err != nil || len(objects) != 3 || objects[2].Origin != filepath.Join(dir, "sub", "b.json:1") {
		t.Errorf("got %v, %v", objects, err)
	}
	for _, c := range [][2]string{{"kustomization.yaml", "kubectl kustomize"}, {"Chart.yaml", "helm template"}} {
		write(c[0], "")
		if _, err := Read(nil, dir); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("with a %s, got %v", c[0], err)
		}
	}
}
