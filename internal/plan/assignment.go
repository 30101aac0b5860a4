package plan

import (
	"fmt"
	"slices"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// Assignment is one sync's part of the ledger.
type Assignment struct {
	// Owned are the declared objects that the sync is in charge of. They must not be changed.
	Owned []object.Desired
	// SharedWith are, for those of Owned that have any, the other syncs that declare them or may yet.
	SharedWith map[object.ID][]string
	// Incoming are the entries that it takes over from PreviousOwners.
	Incoming       []*inventory.Entry
	PreviousOwners []string
	// Transferred are its entries that another inventory now holds.
	Transferred []object.ID
	// PruneCandidates are its entries that no sync declares.
	PruneCandidates []PruneCandidate
	// Conflicts are the declared objects that another sync will not give up.
	Conflicts []OwnershipConflict
	// Waiting is an object that another sync may be about to give up.
	Waiting *object.Desired
}

// PruneCandidate is an object that has left Git.
type PruneCandidate struct {
	ID object.ID
	// GroupAlias is a declared object in another group that may be the very same one.
	GroupAlias *object.Desired
	// UnrenderedSharers are the syncs that declared it too, and have not rendered since the start.
	UnrenderedSharers []string
}

// OwnershipConflict is an object that two syncs lay claim to.
type OwnershipConflict struct {
	Desired object.Desired
	Err     error
}

// Activity is what a sync is doing. Nothing is taken from one that is not resting.
type Activity int

// The activities.
const (
	Idle Activity = iota
	Rendering
	Reconciling
	Paused
)

// Assign puts a sync in charge of what it can have now.
func (l *OwnershipIndex) Assign(sync string, activity func(sync string) Activity) Assignment {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.getSyncRecord(sync)
	if l.alone[sync] {
		return Assignment{Owned: account.desired}
	}
	share := Assignment{Owned: make([]object.Desired, 0, len(account.desired)), SharedWith: map[object.ID][]string{}}
	for i, d := range account.desired {
		if owner := l.owners[d.ID]; owner == sync || owner == "" {
			l.transferEntry(&share, sync, d)
		} else {
			l.resolveConflict(&share, sync, &account.desired[i], activity(owner))
		}
	}
	account.disputed = map[object.ID]bool{}
	for _, dispute := range share.Conflicts {
		account.disputed[dispute.Desired.ID] = true
	}
	for id := range account.inventory.Entries {
		owner := l.owners[id]
		switch {
		case owner != sync && owner != "":
			if l.accounts[owner].inventory.Entries[id] != nil {
				share.Transferred = append(share.Transferred, id)
			}
		case account.declared && !l.isDeclared(id):
			l.owners[id] = sync
			departure := PruneCandidate{ID: id, UnrenderedSharers: l.listUnrenderedSharers(account.inventory.Entries[id])}
			if twins := l.claims[groupless(id)]; len(twins) > 0 {
				departure.GroupAlias = twins[0].desired
			}
			share.PruneCandidates = append(share.PruneCandidates, departure)
		}
	}
	slices.SortFunc(share.PruneCandidates, func(a, b PruneCandidate) int { return object.Compare(a.ID, b.ID) })
	if len(share.Owned) == len(account.desired) && len(share.SharedWith)+len(share.PreviousOwners)+len(share.Transferred)+len(share.PruneCandidates) == 0 {
		l.alone[sync] = true
	} else {
		// It may have taken something from another.
		clear(l.alone)
	}
	return share
}

func (l *OwnershipIndex) resolveConflict(share *Assignment, sync string, d *object.Desired, ownerIs Activity) {
	owner := l.owners[d.ID]
	theirs, held := l.getClaim(owner, d.ID), l.accounts[sync].inventory.Entries[d.ID] != nil
	if l.accounts[owner].observes && !l.accounts[sync].observes {
		theirs = nil
	}
	switch {
	case theirs != nil && theirs.Digest == d.Digest:
		// Both want the same, as with a shared Namespace. One writer is enough.
	case theirs == nil && ownerIs != Idle, ownerIs == Rendering && !l.accounts[sync].disputed[d.ID]:
		share.Waiting = d
	case theirs != nil:
		share.Conflicts = append(share.Conflicts, OwnershipConflict{*d, fmt.Errorf(
			"the sync %s declares it differently in %s, and so %s does not apply it; keep it in one of them, or make them equal", owner, theirs.File, sync)})
	case !l.accounts[owner].declared && !held:
		share.Conflicts = append(share.Conflicts, OwnershipConflict{*d, fmt.Errorf(
			"it belongs to the sync %s, which does not render; it moves to %s once that is fixed", owner, sync)})
	default:
		l.transferEntry(share, sync, *d)
	}
}

func (l *OwnershipIndex) listUnrenderedSharers(entry *inventory.Entry) []string {
	if entry == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(entry.SharedWith), func(sync string) bool { return l.accounts[sync] == nil || l.accounts[sync].declared })
}

// transferEntry offers a moving entry again on each pass, as a pass may fail before it has stored it.
func (l *OwnershipIndex) transferEntry(share *Assignment, sync string, d object.Desired) {
	l.owners[d.ID], share.Owned = sync, append(share.Owned, d)
	sharers := l.listUnrenderedSharers(l.accounts[sync].inventory.Entries[d.ID])
	for _, c := range l.claims[groupless(d.ID)] {
		if c.sync != sync && c.desired.ID == d.ID {
			sharers = append(sharers, c.sync)
		}
	}
	if len(sharers) > 0 {
		share.SharedWith[d.ID] = slices.Sorted(slices.Values(sharers))
	}
	holders := l.holders[d.ID]
	if len(holders) > 0 && !slices.Contains(holders, sync) {
		share.Incoming = append(share.Incoming, l.accounts[holders[len(holders)-1]].inventory.Entries[d.ID])
	}
	for _, holder := range holders {
		if holder != sync && !slices.Contains(share.PreviousOwners, holder) {
			share.PreviousOwners = append(share.PreviousOwners, holder)
		}
	}
}
