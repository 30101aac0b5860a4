package drift

import (
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
)

// Edit is one thing that a write does to a live object.
type Edit struct {
	Path field.Path
	// Type is Added, Changed, Removed or Reordered.
	Type     Type
	Old, New any
}

// Reordered is a list whose items change places.
const Reordered Type = "reordered"

// ListEdits returns the fields that an apply of Git's side sets. With no DryRun it
// has to guess which values the server would only write differently.
func (t *Tree) ListEdits() []Edit {
	c := comparer{Tree: t}
	var edits []Edit
	var visit func(n *node)
	visit = func(n *node) {
		switch {
		case n.isExempt() || !n.git.ok || n.isLeaf() && c.matchesGit(n):
		case !n.live.ok && (n.isLeaf() || n.isIndivisible()):
			edits = append(edits, Edit{Path: t.getPath(n), Type: Added, New: n.git.v})
		case n.isLeaf():
			edits = append(edits, Edit{Path: t.getPath(n), Type: Changed, Old: n.live.v, New: n.git.v})
		default:
			if n.isReordered() {
				edits = append(edits, Edit{Path: t.getPath(n), Type: Reordered})
			}
			for _, child := range n.children {
				visit(child)
			}
		}
	}
	visit(t.root)
	return edits
}

// isReordered reports whether the items that a list keeps come in another order after the dry run.
func (n *node) isReordered() bool {
	order := func(side value) (steps []string) {
		list, _ := side.v.([]any)
		for _, item := range list {
			step, _ := n.children[0].step.BuildForItem(item)
			if child := n.byStep[step.String()]; child != nil && child.live.ok && child.dryRun.ok {
				steps = append(steps, step.String())
			}
		}
		return steps
	}
	return !slices.Equal(order(n.live), order(n.dryRun))
}
