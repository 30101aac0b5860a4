package drift

import (
	"reflect"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// Baseline holds, for each field that Git declares, the digest of what the
// server made of Git's value.
type Baseline map[string]object.Digest

// BuildBaseline records the live values of the fields that Git declares.
func (t *Tree) BuildBaseline() Baseline {
	baseline := Baseline{}
	t.eachDeclared(t.root, func(n *node) {
		baseline[t.getPath(n).String()] = t.digest(n.live)
	})
	return baseline
}

// ListMutated returns the paths at which the server or a webhook stored another value than Git's.
// Such a value may be a secret that Git never had. With fromBaseline, the baseline stands for the live object.
func (t *Tree) ListMutated(fromBaseline bool) []string {
	var paths []string
	t.eachDeclared(t.root, func(n *node) {
		isMutated := n.live.ok && !reflect.DeepEqual(n.git.v, n.live.v) && !isCanonicalQuantity(n.git.v, n.live.v)
		if fromBaseline {
			isMutated = n.baseline != object.Absent && n.baseline != t.digest(n.git)
		}
		if isMutated {
			paths = append(paths, t.getPath(n).String())
		}
	})
	return paths
}

// BuildExpectedBaseline returns the baseline for a part of the object whose live values are
// being kept, and so cannot stand for Git's. gitChanged is about that part.
func (t *Tree) BuildExpectedBaseline(path field.Path, gitChanged bool) Baseline {
	baseline := Baseline{}
	t.eachDeclared(t.find(path), func(n *node) {
		digest := t.digest(n.git)
		switch {
		case t.sides.DryRun != nil:
			digest = t.digest(n.dryRun)
		case n.baseline != "" && !gitChanged:
			digest = n.baseline
		}
		baseline[t.getPath(n).String()] = digest
	})
	return baseline
}

// IsPristine reports whether nobody but the agent has set anything.
func (t *Tree) IsPristine() bool {
	pristine := true
	t.eachField(t.root, func(n *node) {
		if _, authored := t.findLastManager(n); authored || n.git.ok && n.isLeaf() && !t.isOwnedByAgent(n) {
			pristine = false
		}
	})
	return pristine
}

// IsSoleOwner reports whether the agent alone owns what Git declares, so that a
// plain apply removes whatever Git drops.
func (t *Tree) IsSoleOwner() bool {
	sole := true
	t.eachField(t.root, func(n *node) {
		if n.git.ok && n.isLeaf() && !t.isOwnedByAgent(n) {
			sole = false
		}
		if n.git.ok && (n.isLeaf() || n.step.IsItem()) && len(n.owners) > 0 && (len(n.owners) > 1 || !t.isOwnedByAgent(n)) {
			sole = false
		}
	})
	return sole
}

func (t *Tree) eachField(n *node, visit func(*node)) {
	if n.isExempt() {
		return
	}
	visit(n)
	if !n.isLeaf() {
		for _, child := range n.children {
			t.eachField(child, visit)
		}
	}
}

func (t *Tree) eachDeclared(from *node, visit func(*node)) {
	t.eachField(from, func(n *node) {
		if n.git.ok && n.isLeaf() {
			visit(n)
		}
	})
}

func (t *Tree) digest(side value) object.Digest {
	return t.sides.Key.DigestValue(side.v, side.ok)
}
