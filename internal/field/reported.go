package field

import (
	"fmt"
	"strconv"
	"strings"
)

// RemoveByServerPath deletes a field that the API server names in its own syntax,
// like .spec.containers[name="app"].args[0].x, and reports whether it was there.
// That syntax does not quote names, so the content decides where each one ends.
func RemoveByServerPath(content any, path string) bool {
	switch parent := content.(type) {
	case map[string]any:
		for name, child := range parent {
			rest, found := strings.CutPrefix(path, "."+name)
			if found && rest == "" {
				delete(parent, name)
				return true
			}
			if found && RemoveByServerPath(child, rest) {
				return true
			}
		}
	case []any:
		selector, rest, found := strings.Cut(strings.TrimPrefix(path, "["), "]")
		for i, item := range parent {
			if found && selects(selector, i, item) && RemoveByServerPath(item, rest) {
				return true
			}
		}
	}
	return false
}

func selects(selector string, position int, item any) bool {
	if index, err := strconv.Atoi(selector); err == nil {
		return index == position
	}
	fields, _ := item.(map[string]any)
	for key := range strings.SplitSeq(selector, ",") {
		name, want, _ := strings.Cut(key, "=")
		// A key that the item lacks has been given its default.
		if value, set := fields[name]; set && fmt.Sprint(value) != strings.Trim(want, `"`) {
			return false
		}
	}
	return true
}
