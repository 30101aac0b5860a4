package drift

import (
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// Type is what happened to a field.
type Type string

// The types of drift. Deleted is of a whole object.
const (
	Changed Type = "changed"
	Removed Type = "removed"
	Added   Type = "added"
	Deleted Type = "deleted"
)

// Difference is one field, or one whole list item or struct, that is not as Git has it.
type Difference struct {
	Path field.Path
	Type Type
	// Manager is empty where the change names no author.
	Manager string

	Git, Live             any
	GitDigest, LiveDigest object.Digest

	// Atomic marks a list or map that has one owner.
	Atomic bool
	// Parts are the fields of an item or a struct that was added or removed whole, less its keys.
	Parts []field.Path
	// Extension says whether entries were only added to an atomic value.
	Extension Extension
	// NeedsDryRun is whether the server might turn Git's value into the live one.
	NeedsDryRun bool
	// ChangedInGit is whether Git has changed the field too, since the last write.
	ChangedInGit bool
	// OwnedByAgent marks a field that the agent still owns: nobody else chose its value.
	OwnedByAgent bool
	// Inherited marks a field that only an earlier tool set.
	Inherited bool
	// InDroppedItem marks a field of a list item that Git has dropped.
	InDroppedItem bool
}

// Comparison is how a live object stands to Git.
type Comparison struct {
	Differences []Difference
	// Dropped are the live fields that Git declared, and no longer does.
	Dropped         []field.Path
	ExclusiveFields []ExclusiveField
}

// Compare makes the three-way comparison. A field that differs only because
// Git changed is no difference. With takeover, the fields of the tool that
// managed the object until now count as inherited.
func (t *Tree) Compare(takeover bool) Comparison {
	c := comparer{Tree: t, takeover: takeover}
	if takeover {
		c.earlier = t.findPreviousManagers()
	}
	c.visit(t.root)
	return c.Comparison
}

type comparer struct {
	*Tree
	Comparison
	takeover      bool
	earlier       map[string]bool
	inDroppedItem bool
}

func (c *comparer) visit(n *node) {
	switch {
	case n.isExempt() || !n.git.ok && !n.live.ok:
	case n.isLeaf() && n.git.ok:
		c.compareDeclared(n)
	case n.isLeaf():
		c.compareUndeclared(n)
	case !n.live.ok && n.isIndivisible():
		c.compareMissing(n)
	case n.step.IsItem() && !n.git.ok:
		c.compareUndeclaredItem(n)
	default:
		c.ExclusiveFields = append(c.ExclusiveFields, c.findExclusiveFields(n)...)
		c.descend(n)
	}
}

func (c *comparer) descend(n *node) {
	for _, child := range n.children {
		c.visit(child)
	}
}

func (c *comparer) compareDeclared(n *node) {
	if c.digest(n.live) == n.baseline || c.matchesGit(n) {
		return
	}
	manager, authored := c.findLastManagerWithin(n)
	d := c.newDifference(n, Changed, manager)
	if !n.live.ok {
		d.Type, d.Manager = Removed, ""
	}
	switch {
	case c.isOwnedByAgent(n):
		// A write of ours whose answer was lost, or a webhook's work.
		if c.sides.GitChanged || n.baseline == "" {
			return
		}
		d.OwnedByAgent, d.Manager = true, ""
	case n.baseline == "" && c.sides.Baseline != nil:
		// New in Git: drift only if someone else has set it already.
		if !authored || !n.live.ok || isEmpty(n.live.v) || manager == adoptedManagerName(c.sides.Agent) {
			return
		}
	}
	if d.Type == Changed {
		d.Extension = c.detectExtension(n)
	}
	d.NeedsDryRun = c.needsDryRun(n)
	d.ChangedInGit = c.sides.GitChanged && c.sides.Baseline != nil && n.baseline != d.GitDigest && (c.sides.DryRun == nil || n.baseline != c.digest(n.dryRun))
	c.Differences = append(c.Differences, d)
}

func (c *comparer) compareUndeclared(n *node) {
	manager, authored := c.findLastManagerWithin(n)
	switch {
	case c.isOwnedByAgent(n) || c.digest(n.live) == n.baseline:
		c.drop(n)
	case !authored:
	case isEmpty(n.live.v) && !c.sides.ID.IsCustomResource():
		// Typed clients send, and so own, every empty struct.
	default:
		c.recordAddition(n, manager)
	}
}

func (c *comparer) compareMissing(n *node) {
	known := n.containsMatch(func(below *node) bool { return below.baseline != "" && below.baseline != object.Absent })
	dropped := c.sides.DryRun != nil && !n.dryRun.ok
	if (known || c.sides.Baseline == nil) && !dropped {
		d := c.newDifference(n, Removed, "")
		d.NeedsDryRun = c.sides.Baseline == nil
		c.Differences = append(c.Differences, d)
	}
}

func (c *comparer) compareUndeclaredItem(n *node) {
	if n.containsMatch(func(below *node) bool { return below.baseline != "" || c.isOwnedByAgent(below) }) {
		c.drop(n)
		outer := c.inDroppedItem
		c.inDroppedItem = true
		c.descend(n)
		c.inDroppedItem = outer
	} else if manager, authored := c.findLastManager(n); authored {
		c.recordAddition(n, manager)
	} else {
		c.descend(n)
	}
}

func (c *comparer) drop(n *node) {
	if !c.inDroppedItem {
		c.Dropped = append(c.Dropped, c.getPath(n))
	}
}

func (c *comparer) recordAddition(n *node, manager string) {
	d := c.newDifference(n, Added, manager)
	d.Inherited = c.earlier[manager] || manager == adoptedManagerName(c.sides.Agent)
	if !c.takeover || !c.isDefault(n) {
		c.Differences = append(c.Differences, d)
	}
}

func (c *comparer) newDifference(n *node, change Type, manager string) Difference {
	return Difference{
		Path:          c.getPath(n),
		Type:          change,
		Manager:       manager,
		Git:           n.git.v,
		Live:          n.live.v,
		GitDigest:     c.digest(n.git),
		LiveDigest:    c.digest(n.live),
		Atomic:        n.isLeaf() && (isContainer(n.git.v) || isContainer(n.live.v)),
		Parts:         c.listPartPaths(n),
		InDroppedItem: c.inDroppedItem,
	}
}

func (c *comparer) listPartPaths(whole *node) []field.Path {
	var parts []field.Path
	c.eachField(whole, func(n *node) {
		isKey := n.parent == whole && slices.ContainsFunc(whole.step.Keys, func(key field.Key) bool { return key.Name == n.step.Name })
		newInGit := !whole.live.ok && n.baseline == "" && c.sides.Baseline != nil
		if n != whole && n.isLeaf() && !isKey && !newInGit {
			parts = append(parts, c.getPath(n))
		}
	})
	return parts
}

// matchesGit reports whether the live value is Git's present one.
func (c *comparer) matchesGit(n *node) bool {
	live := c.digest(n.live)
	return live == c.digest(n.git) || n.git.v == nil && !n.live.ok ||
		c.sides.DryRun != nil && live == c.digest(n.dryRun) ||
		c.sides.DryRunRejected && isServerForm(n.git.v, n.live.v)
}

// needsDryRun reports whether only the server can tell if Git's value is the live
// one: it rewrites quantities, drops zero values and defaults inside lists.
func (c *comparer) needsDryRun(n *node) bool {
	switch {
	case n.baseline != "" && !c.sides.GitChanged:
		return false
	case !n.live.ok:
		return isZero(n.git.v) || n.baseline == ""
	default:
		return !isExact(n.git.v) || !isExact(n.live.v)
	}
}
