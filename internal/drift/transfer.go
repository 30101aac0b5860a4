package drift

import (
	"maps"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// OwnershipTransfer is the change of ownership that an apply needs first. An apply
// removes a field only if the agent alone owned it, and always removes such a
// field. Changing the owners touches no value, so the apply stays the one
// write that workloads see.
type OwnershipTransfer struct {
	// Remove are fields for the apply to remove, whoever owns them.
	Remove []field.Path
	// Release are fields of the agent's that the apply must not remove.
	Release []field.Path
	// Keep are the differences that stay.
	Keep []field.Path
	// Takeover makes the agent sole owner of all else that Git declares.
	Takeover bool
	// ServedVersions are the versions of the kind that the server still has.
	ServedVersions []string
}

// TransferOwnership returns the managedFields after a handover, or nil if they need no
// change. It alters the tree, so it comes after any comparison.
func (t *Tree) TransferOwnership(h OwnershipTransfer) []any {
	r := reassigner{Tree: t, keeps: map[*node]bool{}}
	for _, path := range h.Keep {
		for n := t.find(path); n != nil; n = n.parent {
			r.keeps[n] = true
		}
	}
	if t.self < 0 {
		t.self = r.addManager(t.sides.Agent, "Apply")
	}
	if h.Takeover {
		r.takeOver(h.Keep)
	}
	for _, path := range h.Remove {
		r.claim(t.find(path))
	}
	for _, path := range h.Release {
		t.find(path).each(func(n *node) { r.setOwners(n, func(owner int) bool { return owner != t.self }) })
	}
	r.moveOffRemovedVersions(h.ServedVersions)
	if !r.changed {
		return nil
	}
	return r.buildEntries()
}

type reassigner struct {
	*Tree
	// keeps holds the fields that stay, and their ancestors.
	keeps   map[*node]bool
	changed bool
}

func (r *reassigner) addManager(name, operation string) int {
	r.managers = append(r.managers, manager{name: name, entry: map[string]any{
		"manager": name, "operation": operation, "apiVersion": r.sides.Git["apiVersion"], "fieldsType": "FieldsV1",
	}})
	return len(r.managers) - 1
}

func (r *reassigner) setOwners(n *node, keep func(owner int) bool) {
	before := len(n.owners)
	n.owners = slices.DeleteFunc(n.owners, func(owner int) bool { return !keep(owner) })
	r.changed = r.changed || len(n.owners) != before
}

func (r *reassigner) assignOwner(n *node, owner int) {
	if !slices.Contains(n.owners, owner) {
		n.owners, r.changed = append(n.owners, owner), true
	}
}

func (r *reassigner) isSelf(owner int) bool { return owner == r.self }

// claim also takes the maps that held nothing else, or they would stay behind
// with only their defaults.
func (r *reassigner) claim(n *node) {
	top := n
	for top.parent != nil && !top.step.IsItem() && !top.parent.git.ok && !r.keeps[top.parent] &&
		!top.parent.step.IsItem() && !top.parent.isMetadataMap() {
		top = top.parent
	}
	shared := top.containsMatch(func(below *node) bool {
		return len(below.owners) > 1 || len(below.owners) == 1 && !r.isOwnedByAgent(below)
	})
	if !shared && n.containsMatch(r.isOwnedByAgent) {
		return
	}
	top.each(func(below *node) { r.setOwners(below, r.isSelf) })
	r.assignOwner(top, r.self)
}

func (r *reassigner) takeOver(keep []field.Path) {
	earlier := r.findPreviousManagers()
	isEarlier := func(owner int) bool { return r.managers[owner].author && earlier[r.managers[owner].name] }
	kept := map[*node]bool{}
	for _, path := range keep {
		kept[r.find(path)] = true
	}
	heir := slices.IndexFunc(r.managers, func(m manager) bool { return m.name == adoptedManagerName(r.sides.Agent) })
	if heir < 0 {
		heir = r.addManager(adoptedManagerName(r.sides.Agent), "Update")
	}

	r.eachField(r.root, func(n *node) {
		switch {
		case n.git.ok && kept[n]:
		case n.git.ok:
			r.setOwners(n, r.isSelf)
			if n.isLeaf() && n.live.ok {
				r.assignOwner(n, r.self)
			}
		case n.isLeaf() && n.live.ok && r.isDefault(n):
			r.setOwners(n, func(owner int) bool { return !r.managers[owner].author })
		case slices.ContainsFunc(n.owners, isEarlier):
			r.setOwners(n, func(owner int) bool { return !isEarlier(owner) })
			if n.live.ok && (n.step.IsItem() || n.isLeaf()) {
				r.assignOwner(n, heir)
			}
		}
	})
}

// The server cannot convert an entry whose version its CRD has dropped, and
// then fails every apply.
func (r *reassigner) moveOffRemovedVersions(served []string) {
	for i, m := range r.managers {
		apiVersion, _ := m.entry["apiVersion"].(string)
		version := apiVersion[strings.LastIndex(apiVersion, "/")+1:]
		if r.sides.ID.IsCustomResource() && len(served) > 0 && !slices.Contains(served, version) {
			r.managers[i].entry = maps.Clone(m.entry)
			r.managers[i].entry["apiVersion"], r.changed = r.sides.Git["apiVersion"], true
		}
	}
}

func (r *reassigner) buildEntries() []any {
	var entries []any
	for i, m := range r.managers {
		if set := r.root.fieldsV1(i); set != nil {
			entry := maps.Clone(m.entry)
			entry["fieldsV1"] = set
			entries = append(entries, entry)
		}
	}
	return entries
}

// fieldsV1 returns what one manager owns at and below a node, or nil.
func (n *node) fieldsV1(owner int) map[string]any {
	set := map[string]any{}
	for _, child := range n.children {
		if below := child.fieldsV1(owner); below != nil {
			set[child.rawKey()] = below
		}
	}
	switch owns := slices.Contains(n.owners, owner); {
	case owns && len(set) > 0:
		set["."] = map[string]any{}
	case !owns && len(set) == 0:
		return nil
	}
	return set
}

func (n *node) rawKey() string {
	switch {
	case n.raw != "":
		return n.raw
	case !n.step.IsItem():
		return "f:" + n.step.Name
	case n.step.Keys[0].Name == "":
		return "v:" + string(object.Encode(n.live.v))
	}
	item, _ := n.live.v.(map[string]any)
	keys := map[string]any{}
	for _, key := range n.step.Keys {
		keys[key.Name] = item[key.Name]
	}
	return "k:" + string(object.Encode(keys))
}

// ListCollectionsToClear returns the maps and lists of a custom resource that Git declares
// empty and the cluster has filled. An apply that takes the last entry out of
// one leaves null, which the server refuses or even stores.
func (t *Tree) ListCollectionsToClear() []field.Path {
	var paths []field.Path
	t.eachField(t.root, func(n *node) {
		if t.sides.ID.IsCustomResource() && isContainer(n.git.v) && isEmpty(n.git.v) && !n.isLeaf() && !isEmpty(n.live.v) {
			paths = append(paths, t.getPath(n))
		}
	})
	return paths
}
