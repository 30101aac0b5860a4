package agent

import (
	"encoding/json"
	"slices"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// A finished Job that its TTL removed leaves no trace in the cluster. So the source's record
// has a copy of each such Job's entry, and a rebuilt inventory does not run the Job again.

// listExpiringJobs returns those copies for one inventory.
func listExpiringJobs(inv inventory.Inventory) (jobs []*inventory.Entry) {
	for _, e := range inv.Entries {
		if e.JobSpec != "" && e.UID != "" {
			jobs = append(jobs, &inventory.Entry{ID: e.ID, UID: e.UID, Desired: e.Desired, JobSpec: e.JobSpec, Succeeded: e.Succeeded})
		}
	}
	return jobs
}

// findLostJobs returns the Jobs in a source's record that no inventory has. isNewKey is whether the key of their digests is lost too.
func (a *agent) findLostJobs(record inventory.Source, isNewKey bool) (lost map[object.ID]*inventory.Entry, hasRecords bool) {
	var jobs []*inventory.Entry
	if json.Unmarshal([]byte(record.Jobs), &jobs) != nil {
		return nil, false
	}
	lost = map[object.ID]*inventory.Entry{}
	for _, job := range jobs {
		if job != nil && !a.env.Ownership.Contains(job.ID) {
			if lost[job.ID] = job; isNewKey {
				job.Desired = ""
			}
		}
	}
	return lost, true
}

// encodeJobs returns the Jobs of a source that has settled, as its record stores them.
func (a *agent) encodeJobs(src *sourceState) string {
	jobs, isComplete := []*inventory.Entry{}, true
	for _, s := range a.syncs {
		if s.source == src {
			jobs, isComplete = append(jobs, s.jobs...), isComplete && !s.broken() && s.syncer.Record().Err() == nil
		}
	}
	if isComplete {
		src.lostJobs, src.hasJobRecords = nil, true
	}
	if !src.hasJobRecords {
		return src.stored.Jobs
	}
	for id, job := range src.lostJobs {
		if !slices.ContainsFunc(jobs, func(known *inventory.Entry) bool { return known.ID == id }) {
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b *inventory.Entry) int { return object.Compare(a.ID, b.ID) })
	return string(object.Encode(jobs))
}
