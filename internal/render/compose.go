package render

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/object"
)

// partition is a part of a directory. The zero value is all of it.
type partition struct {
	// StandIns are in the order in which kustomize comes to them. The first is the kustomization to build.
	StandIns []syntheticFile
	// Files are the only entries of a plain directory to read.
	Files []filetree.Entry
	// Lent are the identities, in order, of objects that are built along but belong to another piece.
	Lent []link
}

// syntheticFile is read in the place of a file, once. If another entry leads there too, that gets the file itself.
type syntheticFile struct {
	File, Text string
	Roles      role
}

// composer makes the pieces of an outline.
type composer struct {
	*partitionPlan
	// common are the items that go into every piece, by node.
	common map[int][]int
	// to is the node that an item leads on to.
	to map[int]int
}

func newComposer(o *partitionPlan) composer {
	c := composer{partitionPlan: o, common: map[int][]int{}, to: map[int]int{}}
	for i, it := range o.Items {
		if it.Part == common {
			c.common[it.Node] = append(c.common[it.Node], i)
		}
	}
	for at := 1; at < len(o.Nodes); at++ {
		c.to[o.Nodes[at].Way] = at
	}
	return c
}

// compose returns the piece that has the given items.
func (c composer) compose(items []int) partition {
	if len(c.Nodes) == 0 {
		return partition{Files: c.Items[items[0]].Files}
	}
	return partition{StandIns: c.listSyntheticFiles(0, c.groupByNode(items))}
}

// groupByNode returns the items, and those that lead to them.
func (c composer) groupByNode(items []int) map[int][]int {
	chosen := map[int][]int{}
	for items = slices.Clone(items); len(items) > 0; items = items[1:] {
		at := c.Items[items[0]].Node
		if chosen[at] == nil && at > 0 {
			items = append(items, c.Nodes[at].Way)
		}
		chosen[at] = append(chosen[at], items[0])
	}
	return chosen
}

// listSyntheticFiles returns a node's, and those of the nodes below it.
func (c composer) listSyntheticFiles(at int, chosen map[int][]int) []syntheticFile {
	items := slices.Concat(chosen[at], c.common[at])
	slices.Sort(items)
	var below []syntheticFile
	lists := map[string][]json.RawMessage{}
	// kustomize reads a List in another way if that is the file's only document.
	documents := []string{"#\n"}
	for _, i := range slices.Compact(items) {
		it := c.Items[i]
		if it.Part == leadsOn {
			below, lists[it.List] = append(below, c.listSyntheticFiles(c.to[i], chosen)...), append(lists[it.List], object.Encode(nextMarker))
		}
		if it.List == "" {
			documents = append(documents, string(it.Value))
		}
		lists[it.List] = append(lists[it.List], it.Value)
	}
	n := c.Nodes[at]
	if n.Rest == nil {
		return []syntheticFile{{File: n.File, Text: strings.Join(documents, "---\n"), Roles: asResource}}
	}
	if at == 0 {
		lists["transformers"], lists["validators"] = append(lists["transformers"], object.Encode(keepMarker)), []json.RawMessage{object.Encode(endMarker)}
	}
	// Rest has at least a kind.
	return append([]syntheticFile{{File: n.File, Text: strings.TrimSuffix(string(n.Rest), "}") + "," + string(object.Encode(lists)[1:])}}, below...)
}
