package field_test

import (
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

var spellings = map[string]string{
	"spec.replicas":                              "spec.replicas",
	".spec.containers[name=app].env[*]":          "spec.containers[name=app].env[*]",
	`metadata.annotations["example.com/a.b"]`:    `metadata.annotations["example.com/a.b"]`,
	`metadata.annotations['example.com/a.b']`:    `metadata.annotations["example.com/a.b"]`,
	`data["plain"]`:                              "data.plain",
	`data[""]`:                                   `data[""]`,
	`data["*"]`:                                  `data["*"]`,
	"data.*":                                     "data[*]",
	`ports[port=53, protocol="UDP"]`:             "ports[port=53,protocol=UDP]",
	`mounts[path="/a b,]"]`:                      `mounts[path="/a b,]"]`,
	"metadata.finalizers[=example.com/clean-up]": "metadata.finalizers[=example.com/clean-up]",
}

func TestParseGivesOneSpelling(t *testing.T) {
	for text, want := range spellings {
		if path, err := field.Parse(text); err != nil || path.String() != want {
			t.Errorf("%s gives %s, %v; want %s", text, path, err, want)
		}
	}
}

func TestParseSaysWhereAndWhy(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "column 1: expected a field's name",
		"spec..replicas":           "column 6: expected a field's name",
		"containers[0].image":      "never by position",
		"containers[app]":          "expected [*], [key=value]",
		"containers[name=app":      "column 20: expected ]",
		"containers[name=*]":       "write [*] for every item",
		`annotations["a`:           "never closed",
		"annotations.example.io/a": `column 23: unexpected '/'`,
		"/spec/replicas":           "write the path like",
	} {
		if _, err := field.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestParseList(t *testing.T) {
	paths, err := field.ParseList(" a.b, ports[port=1,protocol=TCP].name\n c\n")
	if err != nil || len(paths) != 3 || paths[1].String() != "ports[port=1,protocol=TCP].name" {
		t.Errorf("got %v, %v", paths, err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Whatever a key holds, its path reads back, or an inventory could not be opened.
		paths := []field.Path{{{Name: text}, {Keys: []field.Key{{Name: text, Value: text}}}}}
		if parsed, err := field.Parse(text); err == nil {
			paths = append(paths, parsed)
		}
		for _, path := range paths {
			again, err := field.Parse(path.String())
			if err != nil || len(again) != len(path) || !again.IsWithin(path) {
				t.Fatalf("%q reads back as %q, %v", path, again, err)
			}
		}
		_, _ = field.ParseList(text)
	})
}

func TestCovers(t *testing.T) {
	path := field.MustParse("spec.ports[port=53,protocol=UDP].name")
	for pattern, want := range map[string]bool{
		"spec": true, "spec.ports[*].name": true, "spec.ports[port=53]": true, "*.ports": true,
		"spec.port": false, "spec.ports[port=54]": false, "spec.ports.name": false, "spec.ports[*].name.deeper": false,
	} {
		if got := field.MustParse(pattern).Covers(path); got != want {
			t.Errorf("%s covers: %t", pattern, got)
		}
	}
}

func TestRemoveLeavesNoEmptyAncestor(t *testing.T) {
	const before = `{"a":{"b":{"c":1}},"ports":[{"name":"tcp","port":53},{"name":"udp","port":53,"protocol":"UDP"}],"set":["x"]}`
	for path, gone := range map[string]string{
		"a.b.c":                            `"a":{"b":{"c":1}},`,
		"ports[port=53,protocol=TCP]":      `{"name":"tcp","port":53},`,
		"ports[port=53,protocol=UDP].name": `"name":"udp",`,
		"set[=x]":                          `,"set":["x"]`,
		"a.b.other":                        "",
		"ports[port=53,protocol=SCTP]":     "",
	} {
		content, _ := object.Decode([]byte(before))
		field.Remove(content, field.MustParse(path))
		if got := string(object.Encode(content)); got != strings.Replace(before, gone, "", 1) {
			t.Errorf("without %s: %s", path, got)
		}
	}
}
