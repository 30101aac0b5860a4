package plan

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// OwnershipIndex knows which syncs declare each object and which one holds it. It is
// what lets an object move between syncs and never be written by two at once.
// It is safe for concurrent use.
type OwnershipIndex struct {
	mu       sync.Mutex
	accounts map[string]*syncRecord
	owners   map[object.ID]string
	// holders are the syncs whose stored inventories have an object, oldest first.
	// There are several only while it moves.
	holders map[object.ID][]string
	// claims are filed without the group, as one object may be served by two.
	claims map[object.ID][]claim
	// scaled counts the declared autoscalers of each workload.
	scaled map[object.ID]int
	// alone are the syncs whose last share involved no other, if nothing has changed since.
	// A repair of drift then need not go through all their objects here.
	alone map[string]bool
	// keptKinds are the kinds of kept objects that no watch covers, as they are skipped or have been released.
	keptKinds map[schema.GroupKind]bool
}

type syncRecord struct {
	desired []object.Desired
	// declared is false until the sync has said what it wants.
	declared bool
	// observes is whether it writes nothing, and so must not keep an object from a sync that would.
	observes  bool
	inventory inventory.Inventory
	// disputed stay so while the other sync renders again.
	disputed map[object.ID]bool
}

type claim struct {
	sync    string
	desired *object.Desired
}

// NewOwnershipIndex returns an empty ledger.
func NewOwnershipIndex() *OwnershipIndex {
	return &OwnershipIndex{
		accounts:  map[string]*syncRecord{},
		owners:    map[object.ID]string{},
		holders:   map[object.ID][]string{},
		claims:    map[object.ID][]claim{},
		scaled:    map[object.ID]int{},
		alone:     map[string]bool{},
		keptKinds: map[schema.GroupKind]bool{},
	}
}

func groupless(id object.ID) object.ID {
	id.Group = ""
	return id
}

func (l *OwnershipIndex) getSyncRecord(sync string) *syncRecord {
	if l.accounts[sync] == nil {
		l.accounts[sync] = &syncRecord{}
		clear(l.alone)
	}
	return l.accounts[sync]
}

// Declare replaces what a sync wants, and returns the other syncs that this concerns.
// It keeps desired, which passes read, so that must not be changed.
func (l *OwnershipIndex) Declare(sync string, desired []object.Desired, observes bool) (concerned []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.alone)
	account := l.getSyncRecord(sync)
	old := account.desired
	for _, d := range old {
		key := groupless(d.ID)
		l.claims[key] = slices.DeleteFunc(l.claims[key], func(c claim) bool { return c.sync == sync })
		if len(l.claims[key]) == 0 {
			delete(l.claims, key)
		}
		l.countAutoscaler(d, -1)
	}
	account.desired, account.declared, account.observes = desired, true, observes
	for i, d := range desired {
		l.claims[groupless(d.ID)] = append(l.claims[groupless(d.ID)], claim{sync, &desired[i]})
		l.countAutoscaler(d, 1)
		if d.Marks.Keep && d.Marks.ApplyPolicy != object.ApplyAlways {
			l.keptKinds[d.ID.GroupKind()] = true
		}
	}

	for _, d := range slices.Concat(old, desired) {
		l.releaseOwnership(sync, d.ID)
		if owner := l.owners[d.ID]; owner != sync && owner != "" {
			concerned = append(concerned, owner)
		} else {
			for _, c := range l.claims[groupless(d.ID)] {
				concerned = append(concerned, c.sync)
			}
		}
	}
	slices.Sort(concerned)
	return slices.DeleteFunc(slices.Compact(concerned), func(other string) bool { return other == sync })
}

func (l *OwnershipIndex) countAutoscaler(d object.Desired, change int) {
	if d.ScaleTarget == nil {
		return
	}
	target := *d.ScaleTarget
	target.Namespace = d.ID.Namespace
	l.scaled[target] += change
	if l.scaled[target] == 0 {
		delete(l.scaled, target)
	}
}

// RecordInventory notes a sync's inventory as it is stored.
func (l *OwnershipIndex) RecordInventory(sync string, inv inventory.Inventory) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.getSyncRecord(sync)
	old := account.inventory
	account.inventory = inv
	for id := range old.Entries {
		if inv.Entries[id] == nil {
			l.holders[id] = slices.DeleteFunc(l.holders[id], func(holder string) bool { return holder == sync })
			if len(l.holders[id]) == 0 {
				delete(l.holders, id)
			}
			l.releaseOwnership(sync, id)
			clear(l.alone)
		}
	}
	for id, entry := range inv.Entries {
		if before := old.Entries[id]; before == nil {
			l.holders[id], l.owners[id] = append(l.holders[id], sync), cmp.Or(l.owners[id], sync)
			clear(l.alone)
		} else if before != entry && len(entry.SharedWith) > 0 {
			delete(l.alone, sync)
		}
	}
}

// RemoveSync forgets a sync that declares and holds nothing.
func (l *OwnershipIndex) RemoveSync(sync string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.accounts, sync)
	clear(l.alone)
}

// releaseOwnership ends an ownership that has no ground left.
func (l *OwnershipIndex) releaseOwnership(sync string, id object.ID) {
	if l.owners[id] == sync && l.accounts[sync].inventory.Entries[id] == nil && l.getClaim(sync, id) == nil {
		delete(l.owners, id)
		if holders := l.holders[id]; len(holders) > 0 {
			l.owners[id] = holders[len(holders)-1]
		}
	}
}

func (l *OwnershipIndex) getClaim(sync string, id object.ID) *object.Desired {
	for _, c := range l.claims[groupless(id)] {
		if c.sync == sync && c.desired.ID == id {
			return c.desired
		}
	}
	return nil
}

func (l *OwnershipIndex) isDeclared(id object.ID) bool {
	return slices.ContainsFunc(l.claims[groupless(id)], func(c claim) bool { return c.desired.ID == id })
}

// GetOwner returns the sync that is in charge of an object, or "".
func (l *OwnershipIndex) GetOwner(id object.ID) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owners[id]
}

// Contains reports whether any inventory or render has an object.
func (l *OwnershipIndex) Contains(id object.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owners[id] != "" || len(l.claims[groupless(id)]) > 0
}

// IsAutoscaled reports whether Git declares an autoscaler for a workload. The
// commit that brings one may drop the count before the cluster has it.
func (l *OwnershipIndex) IsAutoscaled(id object.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.scaled[id] > 0
}

// IsBeingPruned reports whether an object has left Git and is not known to be held.
func (l *OwnershipIndex) IsBeingPruned(id object.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	owner := l.accounts[l.owners[id]]
	if owner == nil || !owner.declared || l.isDeclared(id) {
		return false
	}
	entry := owner.inventory.Entries[id]
	return entry != nil && entry.Removal != nil && !entry.IsDeletionHeld()
}

// IsKept reports whether Git marks an object to be kept, or did so when it last declared it.
func (l *OwnershipIndex) IsKept(id object.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if owner := l.accounts[l.owners[id]]; owner != nil && owner.inventory.Entries[id] != nil && owner.inventory.Entries[id].Keep {
		return true
	}
	return slices.ContainsFunc(l.claims[groupless(id)], func(c claim) bool { return c.desired.ID == id && c.desired.Marks.Keep })
}

// AddKeptKind records the kind of a kept object that has an owner, and no longer the agent's label.
func (l *OwnershipIndex) AddKeptKind(kind schema.GroupKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keptKinds[kind] = true
}

// ListKeptKinds returns the kinds of kept objects that no watch covers, in no order.
func (l *OwnershipIndex) ListKeptKinds() []schema.GroupKind {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.keptKinds))
}
