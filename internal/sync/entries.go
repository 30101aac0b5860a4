package sync

import (
	"context"
	"slices"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// edit replaces an entry by a changed copy, as others may be reading the old one.
func (p *pass) edit(id object.ID, change func(*inventory.Entry)) {
	old := p.inventory.Entries[id]
	entry := *old
	if entry.Removal != nil {
		entry.Removal = new(*entry.Removal)
	}
	if entry.HeldWrite != nil {
		entry.HeldWrite = new(*entry.HeldWrite)
	}
	change(&entry)
	if !entry.Equal(old) {
		p.inventory.Entries[id] = &entry
	}
}

func (p *pass) forget(id object.ID) {
	delete(p.inventory.Entries, id)
	delete(p.memory, id)
	p.Cache.Untrack(id)
}

// takeApproval releases what the stored status holds, if that is what was approved.
func (p *pass) takeApproval() bool {
	status := &p.inventory.Status
	if status.Hold == "" || p.job.Approval != status.Hold {
		return false
	}
	if p.applyingHeld() && status.Hold == p.holdToken() {
		p.inventory.Render.Kustomizations = nil
	}
	for _, entry := range p.held() {
		p.edit(entry.ID, func(e *inventory.Entry) { e.GetApproval().Grant() })
		delete(p.memory, entry.ID)
	}
	status.Hold, status.Approved = "", status.Hold
	return true
}

func (p *pass) held() []*inventory.Entry {
	var held []*inventory.Entry
	for _, entry := range p.inventory.Entries {
		if len(entry.GetHolds()) > 0 {
			held = append(held, entry)
		}
	}
	slices.SortFunc(held, func(a, b *inventory.Entry) int { return object.Compare(a.ID, b.ID) })
	return held
}

func (p *pass) holdToken() object.Digest {
	var render object.Digest
	if p.applyingHeld() {
		render = p.job.Render.Objects
	}
	return plan.ComputeHoldToken(p.Key, p.held(), render)
}

func (p *pass) unbuilt() inventory.Hold {
	return plan.FindLostKustomization(p.inventory.Render, p.job.Plain)
}

func (p *pass) applyingHeld() bool { return p.unbuilt().Reason != "" }

// withdrawHolds leaves nothing to approve in a sync that is no longer configured.
func (p *pass) withdrawHolds() {
	for _, entry := range p.held() {
		p.edit(entry.ID, func(e *inventory.Entry) { e.GetApproval().Held = nil })
	}
	p.inventory.Status.Hold = ""
}

// exchangeEntries settles the objects that move to or from other syncs, and takes in orphans.
func (p *pass) exchangeEntries() {
	if !p.job.Dormant && p.job.Dir != "" {
		p.inventory.Source, p.inventory.Pattern, p.inventory.Dir = p.job.Source, p.job.Pattern, p.job.Dir
	}
	if p.job.WasBuilt {
		p.inventory.Render = inventory.Render{Revision: p.job.Render.Revision, Kustomizations: []string{p.job.Dir}}
	}
	for _, id := range p.job.Assignment.Transferred {
		delete(p.inventory.Entries, id)
		delete(p.memory, id)
	}
	for _, entry := range p.job.Assignment.Incoming {
		if p.inventory.Entries[entry.ID] == nil {
			p.inventory.Entries[entry.ID] = entry
		}
	}
	for _, live := range p.job.Orphans {
		if p.inventory.Entries[live.ID] == nil {
			mark := inventory.Removal{Since: p.began.UTC(), Reviewed: true, Orphan: true}
			p.inventory.Entries[live.ID] = &inventory.Entry{ID: live.ID, UID: live.UID, Removal: &mark}
			p.result.Again = true
		}
	}
}

// markDepartures notes which entries have left Git, and which have come back.
func (p *pass) markDepartures() {
	if p.job.Render == nil || p.job.Dormant {
		return
	}
	leaving := map[object.ID]bool{}
	for _, live := range p.job.Orphans {
		leaving[live.ID] = true
	}
	change := plan.RenderChange{
		Last: p.inventory.Render, Present: *p.job.Render, PlainDirs: p.job.Plain, Upgrade: p.job.Upgrade,
		Push: p.job.Push, HadFailed: p.inventory.Status.State == inventory.Failed, Now: p.began,
	}
	var unmarked []*inventory.Entry
	for _, departure := range p.job.Assignment.PruneCandidates {
		id := departure.ID
		if leaving[id] = p.job.Prune; p.inventory.Entries[id] == nil {
			continue
		}
		if previous := p.job.Upgrade.GetPrevious(id); p.inventory.Entries[id].File == "" && previous.File != "" {
			p.inventory.Entries[id] = p.getPlanObject(object.Desired{ID: id}).MigrateEntry(previous)
		}
		p.edit(id, func(e *inventory.Entry) {
			e.HeldWrite, e.Unpruned = nil, e.Unpruned || !p.job.Prune || p.job.Mode == Observe
			if e.Removal != nil {
				*e.Removal = plan.ApplyAssessment(*e.Removal, p.job.Assessment)
				e.Removal.EmptiedFiles = change.FollowEmptiedFiles(e.Removal.EmptiedFiles)
			}
		})
		if entry := p.inventory.Entries[id]; p.job.Prune && entry.Removal == nil {
			unmarked = append(unmarked, entry)
		}
	}
	for i, mark := range change.MarkRemovals(unmarked) {
		delete(p.memory, unmarked[i].ID)
		p.edit(unmarked[i].ID, func(e *inventory.Entry) { e.Removal = new(plan.ApplyAssessment(mark, p.job.Assessment)) })
	}
	for id, entry := range p.inventory.Entries {
		if entry.Removal != nil && !leaving[id] && (p.job.Prune || !entry.Removal.Orphan) {
			p.edit(id, func(e *inventory.Entry) { e.Removal = nil })
			p.returned[id] = true
			delete(p.memory, id)
		}
	}
}

// acceptRender makes the job's render the last good one. Its revision is
// stored only along with a change, or once a later revision fails.
func (p *pass) acceptRender() {
	render, last := p.job.Render, p.inventory.Render
	if render == nil {
		return
	}
	if render.Count == 0 && len(p.inventory.Entries) > 0 {
		// The files may yet come back without their kustomization.
		render = new(*render)
		render.Kustomizations = last.Kustomizations
	}
	p.result.Accepted = render.Objects != last.Objects
	if p.result.Accepted || render.Inputs != last.Inputs || p.job.RenderErr != nil {
		p.inventory.Render = *render
	}
}

// reserve adds an entry for each object that has none, and reports if there was one.
// It also records in each entry what Git says about the object beside its content.
func (p *pass) reserve(ctx context.Context) bool {
	mayHaveLostJobs := p.mayHaveLostJobs(ctx)
	for _, d := range p.job.Assignment.Owned {
		entry := p.inventory.Entries[d.ID]
		if entry == nil {
			entry = &inventory.Entry{ID: d.ID, File: d.File, AddedBy: p.job.Push, Desired: d.Digest}
			if lost := p.job.LostJobs[d.ID]; lost != nil && d.HasTTL {
				entry.UID, entry.Desired, entry.JobSpec, entry.Succeeded = lost.UID, lost.Desired, lost.JobSpec, lost.Succeeded
			} else if mayHaveLostJobs {
				entry.JobSpec = d.JobSpec
			}
			p.inventory.Entries[d.ID], p.reserved[d.ID] = entry, true
		}
		if entry.File == "" {
			entry = p.getPlanObject(d).MigrateEntry(p.job.Upgrade.GetPrevious(d.ID))
		}
		if p.inventory.Entries[d.ID] = entry; d.Marks.ApplyPolicy == object.ApplyNever && (!entry.Skipped || entry.Desired != d.Digest) {
			p.inventory.Entries[d.ID] = p.getPlanObject(d).BuildUnwrittenEntry()
		}
		sharers, isHoldOutdated := p.job.Assignment.SharedWith[d.ID], entry.HeldWrite != nil && entry.HeldWrite.Desired != d.Digest
		if !slices.Equal(sharers, entry.SharedWith) || entry.File != d.File || entry.Keep != d.Marks.Keep || entry.Unpruned || isHoldOutdated {
			p.edit(d.ID, func(e *inventory.Entry) {
				e.SharedWith, e.File, e.Keep, e.Unpruned = sharers, d.File, d.Marks.Keep, false
				if isHoldOutdated {
					e.HeldWrite = nil
				}
			})
		}
	}
	return len(p.reserved) > 0
}

// mayHaveLostJobs reports whether the sync declares a Job with a TTL, and has run before with no record left of that.
// The only sign is then that one of its objects has the agent's label.
func (p *pass) mayHaveLostJobs(ctx context.Context) bool {
	own := p.job.Assignment.Owned
	if p.job.HasJobRecords || len(p.inventory.Entries) > 0 || !slices.ContainsFunc(own, func(d object.Desired) bool { return d.HasTTL }) {
		return false
	}
	objects := make([]*object.Desired, len(own))
	for i := range own {
		objects[i] = &own[i]
	}
	kinds := p.watchKinds(ctx, objects, nil)
	return slices.ContainsFunc(own, func(d object.Desired) bool {
		kind := kinds[p.watchFor(d)]
		return kind.err == nil && p.Cache.Get(kind.resource, d.ID).IsManagedBy(p.Self.Name)
	})
}

// unsavedReservations reports whether an earlier pass failed to write ahead.
func (p *pass) unsavedReservations() bool {
	stored := p.record.Inventory().Entries
	return p.setbacks > 0 && slices.ContainsFunc(p.job.Assignment.Owned, func(d object.Desired) bool { return stored[d.ID] == nil })
}
