package field

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Get returns the value at a path in an unstructured object.
func Get(content any, path Path) (any, bool) {
	for _, step := range path {
		var found bool
		switch parent := content.(type) {
		case map[string]any:
			content, found = parent[step.Name]
			found = found && !step.IsItem()
		case []any:
			if i := step.FindIndex(parent); i >= 0 {
				content, found = parent[i], true
			}
		}
		if !found {
			return nil, false
		}
	}
	return content, true
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// BuildJSONPointer returns the JSON pointer to a field that an unstructured object has.
func BuildJSONPointer(content any, path Path) string {
	var pointer strings.Builder
	for _, step := range path {
		if list, isList := content.([]any); isList {
			pointer.WriteString("/" + strconv.Itoa(step.FindIndex(list)))
		} else {
			pointer.WriteString("/" + pointerEscapes.Replace(step.Name))
		}
		content, _ = Get(content, Path{step})
	}
	return pointer.String()
}

// Remove deletes the value at a path, and each ancestor that this leaves
// empty, since an empty map or list would itself declare something.
func Remove(content map[string]any, path Path) {
	remove(content, path)
}

func remove(content any, path Path) (rest any, emptied bool) {
	if len(path) == 0 {
		return nil, true
	}
	switch parent := content.(type) {
	case map[string]any:
		child, found := parent[path[0].Name]
		if !found || path[0].IsItem() {
			break
		}
		parent[path[0].Name], emptied = remove(child, path[1:])
		if emptied {
			delete(parent, path[0].Name)
		}
		return parent, len(parent) == 0
	case []any:
		i := path[0].FindIndex(parent)
		if i < 0 {
			break
		}
		parent[i], emptied = remove(parent[i], path[1:])
		if emptied {
			parent = slices.Delete(parent, i, i+1)
		}
		return parent, len(parent) == 0
	}
	return content, false
}

// FindIndex returns the position of the item that the step selects, or -1.
// An item that leaves a key to its default matches if no other one does.
func (s Step) FindIndex(list []any) int {
	loose := -1
	for i, item := range list {
		own, complete := s.BuildForItem(item)
		if complete && own.Equal(s) {
			return i
		}
		if loose < 0 && !complete && own.IsItem() && own.matches(s) {
			loose = i
		}
	}
	return loose
}

// BuildForItem returns the step that selects item in a list that has the same keys as
// s. It leaves out the keys that the item lacks, and reports if there are none.
func (s Step) BuildForItem(item any) (own Step, complete bool) {
	fields, _ := item.(map[string]any)
	for _, key := range s.Keys {
		value, found := fields[key.Name]
		switch {
		case key.Name == "":
			value, found = item, true
		case key.Name == "protocol" && !found:
			// The one key of a built-in kind that people leave to its default.
			value, found = "TCP", true
		}
		if found {
			own.Keys = append(own.Keys, Key{Name: key.Name, Value: fmt.Sprint(value)})
		}
	}
	return own, s.IsItem() && len(own.Keys) == len(s.Keys)
}

// MatchesAnyValue reports whether a pattern leads to any value in an unstructured object.
func (p Path) MatchesAnyValue(content any) bool {
	if len(p) == 0 {
		return true
	}
	switch parent := content.(type) {
	case map[string]any:
		for name, child := range parent {
			if p[0].matches(Step{Name: name}) && p[1:].MatchesAnyValue(child) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(parent, func(item any) bool {
			own, _ := p[0].BuildForItem(item)
			return (p[0].Any || p[0].IsItem() && own.Equal(p[0])) && p[1:].MatchesAnyValue(item)
		})
	}
	return false
}
