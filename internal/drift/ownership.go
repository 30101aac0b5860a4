package drift

import (
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// ForeignField is a live field whose value did not come from Git.
type ForeignField struct {
	Path field.Path
	// Manager is empty if no author owns the field.
	Manager string
	// Declared is whether Git had another value for the field at the last write.
	Declared bool
}

// ListForeignKeys returns the entries of a top-level map that the agent does not own and that differ from the baseline.
// It needs no Git side, and so serves for an object that was removed from Git.
func (t *Tree) ListForeignKeys(section string) []ForeignField {
	var foreign []ForeignField
	entries, _ := t.sides.Live[section].(map[string]any)
	for name, content := range entries {
		n := t.find(field.NewPath(section, name))
		if !t.isOwnedByAgent(n) && t.digest(value{content, true}) != n.baseline {
			manager, _ := t.findLastManager(n)
			foreign = append(foreign, ForeignField{Path: t.getPath(n), Manager: manager, Declared: n.baseline != ""})
		}
	}
	return foreign
}

// CountFields counts the live fields outside metadata and status: those that the agent owns, and those that only others set.
func (t *Tree) CountFields() (ownedCount, foreignCount int) {
	for _, section := range t.root.children {
		if section.step.Name == "metadata" {
			continue
		}
		t.eachField(section, func(n *node) {
			switch _, authored := t.findLastManager(n); {
			case !n.isLeaf() || !n.live.ok:
			case t.isOwnedByAgent(n):
				ownedCount++
			case authored && !t.isDefault(n):
				foreignCount++
			}
		})
	}
	return ownedCount, foreignCount
}

// HasInheritedFields reports whether the object was adopted with fields that only an earlier tool had set.
func (t *Tree) HasInheritedFields() bool {
	return slices.ContainsFunc(t.managers, func(m manager) bool { return m.name == adoptedManagerName(t.sides.Agent) })
}

// ListWrittenTexts returns the live values of the fields in the baseline, and the keys that are masked in their paths.
func (t *Tree) ListWrittenTexts() []string {
	var texts []string
	t.root.each(func(n *node) {
		if n.baseline == "" {
			return
		}
		texts = append(texts, object.ListScalars(n.live.v)...)
		for _, step := range t.getPath(n) {
			if step.Alias != nil && !step.IsItem() {
				texts = append(texts, step.Name)
			}
		}
	})
	return texts
}
