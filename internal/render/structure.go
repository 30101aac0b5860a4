package render

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// checkStructure finds what kustomize would misread or choke on: a repeated
// key, a key that JSON cannot have, and aliases that never end.
func checkStructure(root *yaml.Node, sourceSize int) (at *yaml.Node, problem string) {
	// Honest aliases repeat a part some hundred times at most.
	s := structure{sizes: map[*yaml.Node]int{}, limit: 100_000 + 10*sourceSize}
	s.measure(root)
	return s.at, s.problem
}

type structure struct {
	// sizes holds the expanded size of each anchored node, and -1 while it is being measured.
	sizes   map[*yaml.Node]int
	limit   int
	at      *yaml.Node
	problem string
}

func (s *structure) fail(at *yaml.Node, problem string) {
	if s.problem == "" {
		s.at, s.problem = at, problem
	}
}

func (s *structure) measure(n *yaml.Node) int {
	if n.Kind == yaml.AliasNode {
		if s.sizes[n.Alias] < 0 {
			s.fail(n, "an alias refers to the anchor that holds it; remove the circle")
		}
		return s.sizes[n.Alias]
	}
	if n.Anchor != "" {
		s.sizes[n] = -1
	}
	if n.Kind == yaml.MappingNode {
		s.checkKeys(n)
	}
	size := 1
	for _, below := range n.Content {
		size += s.measure(below)
		if size > s.limit {
			s.fail(below, "nested aliases make the document too large; write the values out")
		}
		if s.problem != "" {
			return 0
		}
	}
	if n.Anchor != "" {
		s.sizes[n] = size
	}
	return size
}

func (s *structure) checkKeys(mapping *yaml.Node) {
	seen := make(map[string]bool, len(mapping.Content)/2)
	for i := 0; i < len(mapping.Content); i += 2 {
		key := follow(mapping.Content[i])
		switch tag := key.ShortTag(); {
		case key.Kind != yaml.ScalarNode:
			s.fail(key, "a key is itself a map or a list; quote a value that begins with {, and expand any template before you commit")
		case tag != yaml.NodeTagString && tag != yaml.MergeTag:
			s.fail(key, `a key reads as a number, a boolean or a date; quote it, like "9000"`)
		case seen[key.Value] && tag != yaml.MergeTag:
			remedy := "keep one of them"
			if key.Value == "apiVersion" || key.Value == "kind" {
				remedy = "put a line with --- between two objects"
			}
			s.fail(key, fmt.Sprintf("the key %q is repeated; %s", key.Value, remedy))
		}
		seen[key.Value] = true
	}
}

func follow(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// child returns the value of a key, or nil. It takes nil for a map.
func child(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	var merged *yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		switch value := follow(mapping.Content[i+1]); mapping.Content[i].Value {
		case key:
			return value
		case "<<":
			for _, source := range append([]*yaml.Node{value}, value.Content...) {
				if merged == nil && (source == value || value.Kind == yaml.SequenceNode) {
					merged = child(follow(source), key)
				}
			}
		}
	}
	return merged
}

// scalar returns the text of a key's value, or "".
func scalar(mapping *yaml.Node, key string) string {
	if value := child(mapping, key); value != nil && value.Kind == yaml.ScalarNode && value.ShortTag() != yaml.NodeTagNull {
		return value.Value
	}
	return ""
}

// scalars returns every text at and below a node, keys too.
func scalars(n *yaml.Node) []string {
	n = follow(n)
	if n == nil {
		return nil
	}
	texts := []string{n.Value}
	for _, below := range n.Content {
		texts = append(texts, scalars(below)...)
	}
	return texts
}

// listValues is scalars, without the keys that have a value. A key with none may be a mistyped "key:value".
func listValues(n *yaml.Node) []string {
	if n = follow(n); n == nil || n.Kind != yaml.MappingNode {
		return scalars(n)
	}
	var values []string
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[1].ShortTag() == yaml.NodeTagNull {
			values = append(values, pair[0].Value)
		} else {
			values = append(values, scalars(pair[1])...)
		}
	}
	return values
}
