package render

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// manifest is one object in a file.
type manifest struct {
	node  *yaml.Node
	chunk int
}

// manifests returns a file's objects, with Lists expanded. hint is added to
// the complaint about a document that may not be meant as an object at all.
func (t *text) manifests(hint string) ([]manifest, error) {
	var found []manifest
	var visit func(*yaml.Node, int) error
	visit = func(n *yaml.Node, index int) error {
		line := t.chunks[index].lines + n.Line
		items := child(n, "items")
		switch {
		case n.Kind != yaml.MappingNode:
			return t.newLineError(line, "expected an object with apiVersion and kind%s", hint)
		case len(n.Content) == 0:
			return nil
		case items != nil && strings.HasSuffix(scalar(n, "kind"), "List"):
			if items.Kind != yaml.SequenceNode && items.ShortTag() != yaml.NodeTagNull {
				return t.newLineError(line, "the items of a List must be a list")
			}
			for _, item := range items.Content {
				if err := visit(follow(item), index); err != nil {
					return err
				}
			}
			return nil
		}
		if problem := identityProblem(n, hint); problem != "" {
			return t.newLineError(line, "%s", problem)
		}
		found = append(found, manifest{n, index})
		return nil
	}
	for i, c := range t.chunks {
		if c.root == nil {
			continue
		}
		if err := visit(c.root, i); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func getGroupKind(document *yaml.Node) schema.GroupKind {
	return schema.FromAPIVersionAndKind(scalar(document, "apiVersion"), scalar(document, "kind")).GroupKind()
}

func identityProblem(n *yaml.Node, hint string) string {
	version, err := schema.ParseGroupVersion(scalar(n, "apiVersion"))
	switch {
	case scalar(n, "apiVersion") == "":
		return "the object has no apiVersion; add it, or correct its spelling" + hint
	case err != nil || version.Version == "":
		return "apiVersion must read like v1 or apps/v1"
	case scalar(n, "kind") == "":
		return "the object has no kind; add it, or correct its spelling" + hint
	case scalar(child(n, "metadata"), "name") == "":
		return "the object has no metadata.name; give it one, as a generated name could not be followed" + hint
	}
	return ""
}

// originKey is a top-level key that rides through kustomize with each object,
// to say which file it came from. kustomize's own origin annotations would be
// visible to patches, and make every transformer do more work.
const originKey = "trueupOrigin"

// mark puts originKey in front of each manifest's first key. It edits the
// text, so that every value keeps its exact spelling.
func (t *text) mark(manifests []manifest, origin int) {
	lines := map[int][]string{}
	for _, m := range slices.Backward(manifests) {
		if lines[m.chunk] == nil {
			lines[m.chunk] = strings.SplitAfter(t.chunks[m.chunk].source, "\n")
		}
		key := m.node.Content[0]
		if key.Line > len(lines[m.chunk]) || m.node.Anchor != "" {
			continue
		}
		line := []rune(lines[m.chunk][key.Line-1])
		if key.Column > len(line) {
			continue
		}
		before, rest := string(line[:key.Column-1]), string(line[key.Column-1:])
		if !strings.HasPrefix(strings.TrimLeft(rest, `"'`), key.Value) || strings.Contains(before, "?") {
			continue
		}
		inserted := originKey + ": " + strconv.Itoa(origin) + "\n" + strings.Repeat(" ", key.Column-1)
		if m.node.Style&yaml.FlowStyle != 0 {
			inserted = `"` + originKey + `": ` + strconv.Itoa(origin) + ", "
		}
		lines[m.chunk][key.Line-1] = before + inserted + rest
	}
	for index, edited := range lines {
		t.chunks[index].source = strings.Join(edited, "")
	}
}

// secretTexts returns what the Secrets in a file hold.
func (t *text) secretTexts() []string {
	var texts []string
	var visit func(*yaml.Node)
	visit = func(n *yaml.Node) {
		if scalar(n, "kind") == "Secret" {
			texts = slices.Concat(texts, listValues(child(n, "data")), listValues(child(n, "stringData")), listValues(child(child(n, "metadata"), "annotations")))
		}
		if scalar(n, "kind") == "SecretGenerator" {
			texts = append(texts, scalars(child(n, "literals"))...)
		}
		if items := child(n, "items"); items != nil {
			for _, item := range items.Content {
				visit(follow(item))
			}
		}
	}
	for _, c := range t.chunks {
		visit(c.root)
	}
	return texts
}
