// Package capture writes the kustomize patch that moves drift into Git.
package capture

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// Request is an object, and the fields in which Git is to follow the cluster.
type Request struct {
	Desired object.Desired
	Live    []byte
	Fields  []field.Path
	// Dir is the sync's directory in Tree, and Render renders that sync from any tree.
	Dir    string
	Tree   filetree.Tree
	Render func(filetree.Tree) ([]object.Desired, error)
}

// placement is one way to list a patch in a kustomization.
type placement struct {
	// section is the kustomization's key, and entry what to add to it.
	section string
	entry   any
	advice  string
	content map[string]any
}

const patchFile = "trueup-capture.yaml"

// BuildPatch returns a patch file whose first lines say how to use it. Where there
// is a kustomization, the patch has been seen to give just the wanted object.
func BuildPatch(r Request) (string, error) {
	git, gitErr := object.Decode(r.Desired.JSON)
	live, liveErr := object.Decode(r.Live)
	if err := errors.Join(gitErr, liveErr); err != nil {
		return "", err
	}
	var wanted any = git
	for _, path := range r.Fields {
		wanted = graft(wanted, live, path)
	}
	m := merger{}
	if !r.Desired.ID.IsCustomResource() {
		m.keyed = r.Fields
	}
	changes, _ := m.between(git, wanted, nil).(map[string]any)

	file, kustomization, err := r.kustomization()
	if err != nil {
		return "", err
	}
	if file == "" {
		return text(r.named(changes, r.Desired.ID.Name, r.Desired.ID.Namespace), "Make these changes in "+r.Desired.File+", which no kustomization builds. Do not save this beside it.")
	}
	before, err := r.Render(r.Tree)
	if err != nil {
		return "", err
	}
	if changes, err = withoutHashes(changes, before); err != nil {
		return "", err
	}
	placements, err := r.placements(changes, kustomization)
	if err != nil {
		return "", err
	}
	for _, p := range placements {
		if after, err := r.try(p, file, kustomization); err == nil && r.onlyChange(before, after, wanted) {
			return text(p.content, fmt.Sprintf("Save this beside %s, and list it last there:", file), p.advice)
		}
	}
	return "", fmt.Errorf("no patch in %s gives %s these values, as when a generator or a later step sets them; see them with trueup explain, and change %s by hand",
		file, r.Desired.ID, r.Desired.File)
}

// withoutHashes names generated objects as their generators do. With its hash, a
// reference would go on pointing at the old object after the next change.
func withoutHashes(changes map[string]any, rendered []object.Desired) (map[string]any, error) {
	text := object.Encode(changes)
	for _, d := range rendered {
		text = bytes.ReplaceAll(text, object.Encode(d.ID.Name), object.Encode(d.ID.GetUnhashedName()))
	}
	return object.Decode(text)
}

// kustomization returns the outermost one that builds the object, if there is one.
func (r Request) kustomization() (file string, content map[string]any, err error) {
	dirs := []string{r.Dir}
	if below, inside := strings.CutPrefix(path.Dir(r.Desired.File), strings.TrimPrefix(r.Dir+"/", "./")); inside {
		for name := range strings.SplitSeq(below, "/") {
			dirs = append(dirs, path.Join(dirs[len(dirs)-1], name))
		}
	}
	for _, dir := range dirs {
		for _, name := range konfig.RecognizedKustomizationFileNames() {
			if file, entry, _ := filetree.Resolve(r.Tree, path.Join(dir, name), func(string, filetree.Entry) {}); entry.Kind == filetree.File {
				const largest = 64 << 20
				data, err := r.Tree.Read(file, largest)
				return file, content, errors.Join(err, yaml.Unmarshal(data, &content))
			}
		}
	}
	return "", nil, nil
}

// placements come in the order in which a person would like them.
func (r Request) placements(changes, kustomization map[string]any) ([]placement, error) {
	// Patches run before their own kustomization renames anything.
	id := r.Desired.ID
	prefix, _ := kustomization["namePrefix"].(string)
	suffix, _ := kustomization["nameSuffix"].(string)
	name := strings.TrimSuffix(strings.TrimPrefix(id.Name, prefix), suffix)
	var placements []placement
	for _, namespace := range []string{"", id.Namespace} {
		placements = append(placements, placement{"patches", map[string]string{"path": patchFile}, "  patches:\n    - path: THIS-FILE", r.named(changes, name, namespace)})
	}

	patch, err := yaml.Marshal(r.named(changes, id.Name, ""))
	for _, namespace := range []string{"", id.Namespace} {
		target := map[string]string{"kind": id.Kind, "name": regexp.QuoteMeta(id.Name)}
		if namespace != "" {
			target["namespace"] = namespace
		}
		placements = append(placements, placement{
			"transformers", patchFile, "  transformers:\n    - THIS-FILE\n" +
				"As one of the patches it would have no effect. Here it overrides images and\nreplicas too, until you remove it; to edit those instead is simpler.",
			map[string]any{
				"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": map[string]string{"name": strings.ToLower(id.Kind) + "-" + id.Name},
				"target": target, "patch": string(patch),
			},
		})
	}
	return placements, err
}

func (r Request) named(changes map[string]any, name, namespace string) map[string]any {
	u := unstructured.Unstructured{Object: changes}
	u = *u.DeepCopy()
	u.SetGroupVersionKind(r.Desired.GroupVersionKind())
	u.SetName(name)
	u.SetNamespace(namespace)
	return u.Object
}

func (r Request) try(p placement, file string, kustomization map[string]any) ([]object.Desired, error) {
	edited := map[string]any{}
	maps.Copy(edited, kustomization)
	listed, _ := edited[p.section].([]any)
	edited[p.section] = append(slices.Clip(listed), p.entry)
	patch, patchErr := yaml.Marshal(p.content)
	listing, listingErr := yaml.Marshal(edited)
	if err := errors.Join(patchErr, listingErr); err != nil {
		return nil, err
	}
	return r.Render(filetree.NewOverlay(r.Tree, map[string][]byte{file: listing, path.Join(path.Dir(file), patchFile): patch}))
}

func (r Request) onlyChange(before, after []object.Desired, wanted any) bool {
	return slices.EqualFunc(before, after, func(a, b object.Desired) bool {
		if a.ID.Kind == r.Desired.ID.Kind && a.ID.Name == r.Desired.ID.Name && (a.ID.Namespace == r.Desired.ID.Namespace || r.Desired.ID.Namespace == "") {
			got, err := object.Decode(b.JSON)
			return err == nil && a.ID == b.ID && bytes.Equal(object.Encode(withoutEmpties(got)), object.Encode(withoutEmpties(wanted)))
		}
		return a.ID == b.ID && bytes.Equal(a.JSON, b.JSON)
	})
}

// withoutEmpties drops the empty lists and labels that a removal may or may not leave behind.
func withoutEmpties(content any) any {
	switch content := content.(type) {
	case map[string]any:
		kept := map[string]any{}
		for name, value := range content {
			text := string(object.Encode(value))
			if text != "[]" && text != "null" && (text != "{}" || name != "labels" && name != "annotations" && name != "data") {
				kept[name] = withoutEmpties(value)
			}
		}
		return kept
	case []any:
		items := make([]any, len(content))
		for i, item := range content {
			items[i] = withoutEmpties(item)
		}
		return items
	}
	return content
}

func text(content map[string]any, first string, advice ...string) (string, error) {
	comment := "# " + redact.SanitizeLine(first) + "\n"
	for line := range strings.Lines(strings.Join(advice, "")) {
		comment += "# " + strings.TrimSuffix(line, "\n") + "\n"
	}
	body, err := yaml.Marshal(content)
	return comment + string(body), err
}
