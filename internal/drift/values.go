package drift

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Extension says whether an atomic list or map holds all of Git's entries, and more.
type Extension int

// The sorts of extension.
const (
	NotExtended Extension = iota
	// Extended holds the entries that Git has now.
	Extended
	// ExtendedBefore holds the entries that Git had before it changed them.
	ExtendedBefore
)

func (t *Tree) detectExtension(n *node) Extension {
	switch live := n.live.v.(type) {
	case []any:
		git, _ := n.git.v.([]any)
		if intact := t.findBaselinePrefix(n, live); intact != nil && t.sides.GitChanged && !isServerForm(git, intact) {
			return ExtendedBefore
		} else if intact != nil || len(live) > len(git) && containsInOrder(git, live) {
			return Extended
		}
	case map[string]any:
		if git, isMap := n.git.v.(map[string]any); isMap && len(live) > len(git) && isServerForm(git, live) {
			return Extended
		}
	}
	return NotExtended
}

// findBaselinePrefix returns the start of a list, if that is what the baseline recorded.
func (t *Tree) findBaselinePrefix(n *node, live []any) []any {
	// Each try digests the list again, so look only near the length that Git has.
	const reach = 16
	git, _ := n.git.v.([]any)
	for size := max(len(git)-reach, 0); size < min(len(live), len(git)+reach); size++ {
		if t.digest(value{live[:size], true}) == n.baseline {
			return live[:size]
		}
	}
	return nil
}

func containsInOrder(git, live []any) bool {
	for _, entry := range git {
		i := slices.IndexFunc(live, func(candidate any) bool { return isServerForm(entry, candidate) })
		if i < 0 {
			return false
		}
		live = live[i+1:]
	}
	return true
}

// isServerForm reports whether live could be the server's form of git, allowing
// for defaults, dropped zero values and canonical quantities.
func isServerForm(git, live any) bool {
	if live == nil {
		return isZero(git)
	}
	switch git := git.(type) {
	case nil:
		return isZero(live)
	case map[string]any:
		fields, isMap := live.(map[string]any)
		for name, declared := range git {
			if !isServerForm(declared, fields[name]) {
				return false
			}
		}
		return isMap
	case []any:
		items, isList := live.([]any)
		return isList && slices.EqualFunc(git, items, isServerForm)
	}
	return git == live || isCanonicalQuantity(git, live)
}

func isCanonicalQuantity(git, live any) bool {
	quantity, err := resource.ParseQuantity(fmt.Sprint(git))
	return err == nil && live == quantity.String()
}

func isContainer(v any) bool {
	switch v.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}

func isEmpty(v any) bool {
	return v == nil || isContainer(v) && reflect.ValueOf(v).Len() == 0
}

func isZero(v any) bool {
	return isEmpty(v) || reflect.ValueOf(v).IsZero()
}

// isExact reports whether the server stores a value as it is given.
func isExact(v any) bool {
	switch v.(type) {
	case bool, int64:
		return true
	}
	return false
}
