// Package field addresses the fields of an unstructured object, in the one
// syntax that rules, events and inventories share:
//
//	spec.containers[name=app].env[*]
//	metadata.annotations["example.com/a.b"]
//	metadata.finalizers[=example.com/cleanup]
package field

import (
	"slices"
	"strconv"
	"strings"
)

// Path leads from the root of an object to one field.
type Path []Step

// Step is a map's key, a list's item or, in a pattern, a wildcard.
type Step struct {
	Name string
	// Keys select a list item. A set's member has one key with no name.
	Keys []Key
	Any  bool
	// Alias, if set, is printed instead of the step, whose text is sensitive.
	Alias *Step
}

// Key is one field by which a list item is known.
type Key struct {
	Name, Value string
}

// NewPath returns the path through the given map keys.
func NewPath(names ...string) Path {
	path := make(Path, len(names))
	for i, name := range names {
		path[i].Name = name
	}
	return path
}

// IsItem reports whether the step selects a list item.
func (s Step) IsItem() bool { return len(s.Keys) > 0 }

// Equal reports whether two steps are the same.
func (s Step) Equal(other Step) bool {
	return s.Name == other.Name && s.Any == other.Any && slices.Equal(s.Keys, other.Keys)
}

// String writes the step as it follows another one.
func (s Step) String() string {
	switch {
	case s.Alias != nil:
		return s.Alias.String()
	case s.Any:
		return "[*]"
	case s.IsItem():
		keys := make([]string, len(s.Keys))
		for i, key := range s.Keys {
			keys[i] = "=" + quoteUnless(key.Value, isValueByte)
			if key.Name != "" {
				keys[i] = quoteUnless(key.Name, isNameByte) + keys[i]
			}
		}
		return "[" + strings.Join(keys, ",") + "]"
	case allBytes(s.Name, isNameByte):
		return "." + s.Name
	default:
		return "[" + strconv.Quote(s.Name) + "]"
	}
}

// String writes the path so that Parse reads it back.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		text.WriteString(step.String())
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Child returns a new path that is one step longer.
func (p Path) Child(step Step) Path {
	return append(slices.Clip(p), step)
}

// Last returns the final step, or the zero step of an empty path.
func (p Path) Last() Step {
	if len(p) == 0 {
		return Step{}
	}
	return p[len(p)-1]
}

// IsWithin reports whether p is the given field or lies below it.
func (p Path) IsWithin(ancestor Path) bool {
	return len(p) >= len(ancestor) && slices.EqualFunc(p[:len(ancestor)], ancestor, Step.Equal)
}

// Covers reports whether the pattern p matches a field or one of its ancestors.
func (p Path) Covers(path Path) bool {
	return len(p) <= len(path) && p.Overlaps(path)
}

// Overlaps is Covers, but the pattern may also point inside the field.
func (p Path) Overlaps(path Path) bool {
	for i := range min(len(p), len(path)) {
		if !p[i].matches(path[i]) {
			return false
		}
	}
	return true
}

// A pattern need not give every key: [containerPort=80] matches any protocol.
func (s Step) matches(step Step) bool {
	if s.Any {
		return true
	}
	if s.IsItem() != step.IsItem() {
		return false
	}
	for _, key := range s.Keys {
		if !slices.Contains(step.Keys, key) {
			return false
		}
	}
	return s.Name == step.Name
}

func quoteUnless(text string, plain func(byte) bool) string {
	if allBytes(text, plain) {
		return text
	}
	return strconv.Quote(text)
}

func allBytes(text string, ok func(byte) bool) bool {
	for i := range len(text) {
		if !ok(text[i]) {
			return false
		}
	}
	return text != ""
}

func isNameByte(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-'
}

func isValueByte(c byte) bool {
	return isNameByte(c) || c == '.' || c == '/' || c == ':'
}
