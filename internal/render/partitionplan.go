package render

import (
	"math/bits"
	"slices"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// partitionPlan says how a large directory or file can be built in pieces. docs/architecture.md has the argument.
type partitionPlan struct {
	// Nodes are what is taken apart, each after the one that names it. A plain directory has none.
	Nodes []node
	// Items keep the order of their lists. Those that may rename or delete are in the order in which kustomize runs them.
	Items []item
	// These go into the Output.
	Kustomizations, Plain []string
}

// node is a kustomization, or a file of many documents.
type node struct {
	File string
	// Rest is the kustomization as JSON, less its items. It treats each object by itself. A file of documents has none.
	Rest []byte
	// Way is the item that names it in its parent.
	Way int
}

// item is one entry of a list in a node, one of its documents, or some files of a plain directory.
type item struct {
	Node  int
	List  string
	Value []byte
	Files []filetree.Entry
	// Path is what it names, if that could be taken apart in turn.
	Path string
	Part part
	// Needs are for the objects or images that it names.
	Needs []link
	// Leads is whether it may be the first directory of its node. Of two settings
	// for one field, kustomize keeps the one that it meets first.
	Leads bool
	// Deletes and Renames are whether it may do so to one of two duplicates, and so hide that kustomize would have refused them.
	Deletes, Renames bool
	// Joins is whether it is one step with the rename before it.
	Joins bool
	// Founds is whether it is a component that may add an object, or move or prefix all of them.
	Founds bool
}

type part uint8

const (
	// leadsOn names another node.
	leadsOn part = iota
	// common treats each object by itself, and goes into every piece.
	common
	// follows does so too, but goes only into the pieces that have what it names.
	follows
	// builds gives objects.
	builds
	// amends works on the objects that it names, and may fail without them.
	amends
	// spreads does so too, and then may bear on any other.
	spreads
)

// endsBatch lets names decide where a batch ends, so that a new one disturbs only one. On average, a batch has the next power of two above least.
func endsBatch(name string, least int) bool {
	return newLink(name)>>8%(link(1)<<bits.Len(uint(least))) == 0
}

// size estimates the memory that an outline takes. It takes nil.
func (o *partitionPlan) size() (size int) {
	const overhead = 256
	for i := 0; o != nil && i < len(o.Items); i++ {
		size += overhead + len(o.Items[i].Value)
	}
	return size
}

// withSubplans returns the outline with others in the place of the items that they are of.
func (o *partitionPlan) withSubplans(below map[int]*partitionPlan) *partitionPlan {
	all := &partitionPlan{Nodes: slices.Clone(o.Nodes), Items: slices.Clone(o.Items), Kustomizations: o.Kustomizations}
	for way := range o.Items {
		if below[way] == nil {
			continue
		}
		nodes, items := len(all.Nodes), len(all.Items)
		for _, n := range below[way].Nodes {
			n.Way += items
			all.Nodes = append(all.Nodes, n)
		}
		for _, it := range below[way].Items {
			it.Node += nodes
			all.Items = append(all.Items, it)
		}
		all.Items[way].Part, all.Nodes[nodes].Way = leadsOn, way
	}
	return all
}

// stages sorts the items that work on others' objects by when they may join the pieces. What can hide an object
// waits until the pieces have been seen without it, and whatever comes after a rename, until they have been seen with that.
func (o *partitionPlan) stages() (stages [][]int) {
	own := make([][]int, len(o.Nodes))
	for i, it := range o.Items {
		if it.Part == follows || it.Part > builds {
			own[it.Node] = append(own[it.Node], i)
		}
	}
	renames := make([]int, len(o.Nodes))
	for at, n := range slices.Backward(o.Nodes) {
		for _, i := range own[at] {
			stage := 2 * renames[at]
			switch it := o.Items[i]; {
			case it.Joins:
				stage--
			case it.Renames:
				stage, renames[at] = stage+1, renames[at]+1
			case it.Deletes:
				stage++
			}
			for len(stages) <= stage {
				stages = append(stages, nil)
			}
			stages[stage] = append(stages[stage], i)
		}
		parent := o.Items[n.Way].Node
		renames[parent] = max(renames[parent], renames[at])
	}
	return stages
}
