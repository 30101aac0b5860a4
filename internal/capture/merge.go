package capture

import (
	"maps"
	"reflect"
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
)

// graft returns Git's value with the live one, or its absence, at a path.
func graft(git, live any, path field.Path) any {
	if len(path) == 0 {
		return live
	}
	step, rest := path[0], path[1:]
	child, present := field.Get(live, path[:1])
	remove := !present && len(rest) == 0
	if !step.IsItem() {
		fields, _ := git.(map[string]any)
		grafted := map[string]any{}
		maps.Copy(grafted, fields)
		if grafted[step.Name] = graft(fields[step.Name], child, rest); remove {
			delete(grafted, step.Name)
		}
		return grafted
	}

	items, _ := git.([]any)
	items = slices.Clone(items)
	switch i := step.FindIndex(items); {
	case i >= 0 && remove:
		return slices.Delete(items, i, i+1)
	case i >= 0:
		items[i] = graft(items[i], child, rest)
		return items
	case !present:
		return items
	}
	// In any other place than it has, it would change the object, and roll a workload.
	liveItems, _ := live.([]any)
	follower := slices.IndexFunc(items, func(item any) bool {
		own, _ := step.BuildForItem(item)
		return own.FindIndex(liveItems) > step.FindIndex(liveItems)
	})
	if follower < 0 {
		follower = len(items)
	}
	return slices.Insert(items, follower, child)
}

// merger writes strategic merge patches.
type merger struct {
	// keyed are paths through the lists that kustomize merges by key. It replaces all others.
	keyed []field.Path
}

// between returns the patch that turns one value into another.
func (m merger) between(from, to any, at field.Path) any {
	fromFields, fromMap := from.(map[string]any)
	if toFields, toMap := to.(map[string]any); fromMap && toMap {
		patch := map[string]any{}
		for name := range fromFields {
			if _, stays := toFields[name]; !stays {
				patch[name] = nil
			}
		}
		for name, value := range toFields {
			if !reflect.DeepEqual(fromFields[name], value) {
				patch[name] = m.between(fromFields[name], value, at.Child(field.Step{Name: name}))
			}
		}
		return patch
	}
	fromItems, fromList := from.([]any)
	toItems, toList := to.([]any)
	for _, path := range m.keyed {
		if fromList && toList && len(path) > len(at) && path.IsWithin(at) && path[len(at)].IsItem() && path[len(at)].Keys[0].Name != "" {
			return m.betweenLists(fromItems, toItems, at, path[len(at)])
		}
	}
	return to
}

// betweenLists also names each item that comes before a changed one, as kustomize puts a patch's items first.
func (m merger) betweenLists(from, to []any, at field.Path, like field.Step) []any {
	var patch, unchanged []any
	for _, item := range to {
		step, _ := like.BuildForItem(item)
		switch i := step.FindIndex(from); {
		case i < 0:
			patch, unchanged = append(append(patch, unchanged...), item), nil
		case reflect.DeepEqual(from[i], item):
			unchanged = append(unchanged, withKeys(map[string]any{}, item, like))
		default:
			changes, _ := m.between(from[i], item, at.Child(step)).(map[string]any)
			patch, unchanged = append(append(patch, unchanged...), withKeys(changes, item, like)), nil
		}
	}
	for _, item := range from {
		if step, _ := like.BuildForItem(item); step.FindIndex(to) < 0 {
			patch = append(patch, withKeys(map[string]any{"$patch": "delete"}, item, like))
		}
	}
	return patch
}

func withKeys(patch map[string]any, item any, like field.Step) map[string]any {
	fields, _ := item.(map[string]any)
	for _, key := range like.Keys {
		if value, found := fields[key.Name]; found {
			patch[key.Name] = value
		}
	}
	return patch
}
