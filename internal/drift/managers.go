package drift

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/trueup-dev/trueup/internal/field"
)

// The server gives this manager every field of an object that had no managedFields.
const beforeFirstApply = "before-first-apply"

// manager is one entry of managedFields.
type manager struct {
	entry map[string]any
	name  string
	time  string
	// author is whether owning a field means having set it by choice.
	author bool
}

// adoptedManagerName is the manager that holds what only an earlier tool set, so that it
// can be told from later additions without any inventory.
func adoptedManagerName(agent string) string { return agent + "-adopted" }

func (t *Tree) readManagers() error {
	t.self = -1
	for i, entry := range managedFields(t.sides.Live) {
		m := manager{entry: entry}
		m.name, _ = entry["manager"].(string)
		m.time, _ = entry["time"].(string)
		m.author = entry["subresource"] != "status" && m.name != beforeFirstApply && m.name != t.sides.Agent
		if m.name == t.sides.Agent && entry["operation"] == "Apply" {
			t.self = i
		}
		t.managers = append(t.managers, m)
		if err := t.root.insert(entry["fieldsV1"], i); err != nil {
			return err
		}
	}
	for _, entry := range managedFields(t.sides.DryRun) {
		if err := t.root.insert(entry["fieldsV1"], noOwner); err != nil {
			return err
		}
	}
	return nil
}

func managedFields(content map[string]any) []map[string]any {
	found, _, _ := unstructured.NestedFieldNoCopy(content, "metadata", "managedFields")
	list, _ := found.([]any)
	var entries []map[string]any
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// noOwner lends a field set's shape to the tree without giving it an owner.
const noOwner = -1

func (n *node) insert(fieldsV1 any, owner int) error {
	set, _ := fieldsV1.(map[string]any)
	if _, self := set["."]; (self || len(set) == 0) && n.parent != nil {
		n.named = true
		if owner != noOwner {
			n.owners = append(n.owners, owner)
		}
	}
	for raw, below := range set {
		if raw == "." {
			continue
		}
		step, err := parseStep(raw)
		if err != nil {
			return err
		}
		child := n.child(step)
		child.raw = raw
		if err := child.insert(below, owner); err != nil {
			return err
		}
	}
	return nil
}

func parseStep(raw string) (field.Step, error) {
	sort, text, _ := strings.Cut(raw, ":")
	if sort == "f" {
		return field.Step{Name: text}, nil
	}
	var decoded any
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		return field.Step{}, err
	}
	keys, isMap := decoded.(map[string]any)
	if sort != "k" || !isMap {
		return field.Step{Keys: []field.Key{{Value: fmt.Sprint(decoded)}}}, nil
	}
	var step field.Step
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		step.Keys = append(step.Keys, field.Key{Name: name, Value: fmt.Sprint(keys[name])})
	}
	return step, nil
}

func (t *Tree) isOwnedByAgent(n *node) bool {
	return slices.Contains(n.owners, t.self)
}

// findLastManager returns the manager that last set a field, other than the agent.
func (t *Tree) findLastManager(n *node) (name string, found bool) {
	var latest manager
	for _, i := range n.owners {
		m := t.managers[i]
		if m.author && (!found || m.time >= latest.time) {
			latest, found = m, true
		}
	}
	if !found {
		return n.addedBy, n.addedBy != ""
	}
	return latest.name, true
}

// findLastManagerWithin is author, for a value whose parts have owners of their own.
func (t *Tree) findLastManagerWithin(n *node) (name string, found bool) {
	n.containsMatch(func(below *node) bool {
		name, found = t.findLastManager(below)
		return found
	})
	return name, found
}
