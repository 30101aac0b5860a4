// Package drift finds which fields of a live object differ from Git, and who
// set them. It does no I/O.
//
// It needs no OpenAPI schema: managedFields and the baseline between them say
// which lists have keys and which values are atomic.
package drift

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// CompareInput is all that is known of one object.
type CompareInput struct {
	ID    object.ID
	Agent string
	Key   object.Key
	// Masker is nil unless the object has sensitive values.
	Masker *PathMasker

	Git, Live map[string]any
	// Baseline is nil if there is none. Then whatever differs is a difference.
	Baseline Baseline
	// Additions are the fields that are known to have been added, with their
	// managers. They stay so if someone clears managedFields.
	Additions map[string]string
	// GitChanged is whether Git's object is another than the baseline was made from.
	GitChanged bool
	// DryRun is what the server would make of Git's object, if it was asked.
	DryRun map[string]any
	// DryRunRejected makes up for a missing DryRun with a tolerant comparison.
	DryRunRejected bool
}

// Tree lines the sides of an object up, field by field.
type Tree struct {
	sides    CompareInput
	root     *node
	managers []manager
	// self is the index of the agent's apply entry in managers.
	self int
}

type value struct {
	v  any
	ok bool
}

type node struct {
	step     field.Step
	parent   *node
	children []*node
	byStep   map[string]*node

	// raw is the node's key in managedFields, where one has named it.
	raw string
	// named is whether some field set ends here; owners are those of the live object.
	named   bool
	owners  []int
	addedBy string

	baseline          object.Digest
	git, live, dryRun value
}

// NewTree aligns the sides.
func NewTree(sides CompareInput) (*Tree, error) {
	t := &Tree{sides: sides, root: &node{}}
	if err := t.readManagers(); err != nil {
		return nil, fmt.Errorf("read managedFields: %w", err)
	}
	for text, digest := range sides.Baseline {
		path, err := sides.Masker.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("read baseline: %w", err)
		}
		t.find(path).baseline = digest
	}
	for text, manager := range sides.Additions {
		path, err := sides.Masker.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("read standing drift: %w", err)
		}
		t.find(path).addedBy = manager
	}
	t.root.align(value{sides.Git, true}, value{sides.Live, true}, value{sides.DryRun, sides.DryRun != nil})
	return t, nil
}

func (n *node) child(step field.Step) *node {
	step.Alias = nil
	key := step.String()
	if n.byStep[key] == nil {
		if n.byStep == nil {
			n.byStep = map[string]*node{}
		}
		n.byStep[key] = &node{step: step, parent: n}
		n.children = append(n.children, n.byStep[key])
	}
	return n.byStep[key]
}

func (t *Tree) find(path field.Path) *node {
	n := t.root
	for _, step := range path {
		n = n.child(step)
	}
	return n
}

// getPath is the only source of paths, so that none leaves the package unmasked.
func (t *Tree) getPath(n *node) field.Path {
	var path field.Path
	for ; n.parent != nil; n = n.parent {
		path = append(path, n.step)
	}
	slices.Reverse(path)
	return t.sides.Masker.Mask(path)
}

// each visits a node and all below it.
func (n *node) each(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.each(visit)
	}
}

func (n *node) containsMatch(test func(*node) bool) bool {
	return test(n) || slices.ContainsFunc(n.children, func(child *node) bool { return child.containsMatch(test) })
}

func (n *node) align(git, live, dryRun value) {
	n.git, n.live, n.dryRun = git, live, dryRun
	if declared, isMap := git.v.(map[string]any); isMap && !n.isAtomic() {
		for name := range declared {
			n.child(field.Step{Name: name})
		}
	}
	if len(n.children) == 0 {
		return
	}
	inGit, inLive, inDryRun := n.lookup(git), n.lookup(live), n.lookup(dryRun)
	n.addDeclaredItems()
	n.children = n.children[:0]
	for _, key := range slices.Sorted(maps.Keys(n.byStep)) {
		child := n.byStep[key]
		n.children = append(n.children, child)
		child.align(inGit(child.step), inLive(child.step), inDryRun(child.step))
	}
}

// isAtomic reports whether a map is known to be owned as a whole.
func (n *node) isAtomic() bool {
	return len(n.children) == 0 && !n.isMetadataMap() && (n.baseline != "" || n.named && !isEmpty(n.live.v))
}

func (n *node) isMetadataMap() bool {
	return (n.step.Name == "labels" || n.step.Name == "annotations") && n.parent.step.Name == "metadata"
}

func (n *node) addDeclaredItems() {
	list, _ := n.git.v.([]any)
	for _, item := range list {
		if step, complete := n.children[0].step.BuildForItem(item); complete {
			n.child(step)
		}
	}
}

// lookup returns a function that finds the node's children in one side.
func (n *node) lookup(side value) func(field.Step) value {
	get := func(step field.Step) value {
		v, ok := field.Get(side.v, field.Path{step})
		return value{v, ok}
	}
	list, isList := side.v.([]any)
	if !isList {
		return get
	}
	// The index keeps long lists linear. It serves only where each item has all its keys.
	items := make(map[string]value, len(list))
	for _, item := range slices.Backward(list) {
		step, complete := n.children[0].step.BuildForItem(item)
		if !complete {
			return get
		}
		items[step.String()] = value{item, true}
	}
	return func(step field.Step) value { return items[step.String()] }
}

// isLeaf reports whether a node is compared as one value. That includes a
// field that is a scalar on one side and a map on the other.
func (n *node) isLeaf() bool {
	if len(n.children) == 0 {
		return true
	}
	fits := func(v any) bool {
		switch v.(type) {
		case nil:
			return true
		case []any:
			return n.children[0].step.IsItem()
		case map[string]any:
			return !n.children[0].step.IsItem()
		}
		return false
	}
	return !fits(n.git.v) || !fits(n.live.v)
}

var indivisible = regexp.MustCompile(`(?:Probe|Ref|Profile)$|^(?:valueFrom|postStart|preStop|exec|httpGet|tcpSocket|grpc|sleep)$`)

// isIndivisible reports whether a node's parts make sense only together, as those of a
// list item, a probe or a volume's source do. To send some of them while the
// rest stays removed would make the object invalid.
func (n *node) isIndivisible() bool {
	volumeSource := n.parent.step.IsItem() && n.parent.parent.step.Name == "volumes"
	return n.step.IsItem() || volumeSource || indivisible.MatchString(n.step.Name)
}

// isExempt reports whether a node is the object's identity or its status.
func (n *node) isExempt() bool {
	switch {
	case n.parent == nil:
		return false
	case n.parent.parent == nil:
		return n.step.Name == "apiVersion" || n.step.Name == "kind" || n.step.Name == "status"
	case n.parent.parent.parent == nil && n.parent.step.Name == "metadata":
		return n.step.Name == "name" || n.step.Name == "namespace" || n.step.Name == "generateName"
	}
	return false
}
