package report

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/sync"
)

// maxProblemEvents is how many new problems of one sync get an event each in one pass.
const maxProblemEvents = 10

// syncReportState is what has been told about a sync, and what is yet to be. One push
// may take several passes. Only that sync's passes use it, one at a time.
type syncReportState struct {
	begun    bool
	problems map[string]bool
	// owed is whether a Synced event is due, and changes is what it will count.
	owed    bool
	changes map[sync.Change]int
}

func (r *Reporter) getSyncState(p Reconcile) *syncReportState {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := p.Inventory.Sync
	s := cmp.Or(r.stories[name], &syncReportState{changes: map[sync.Change]int{}})
	r.stories[name] = s
	if p.Closed {
		delete(r.stories, name)
	}
	return s
}

func (r *Reporter) reportStatus(p Reconcile, s *syncReportState) {
	name, status := slog.String("sync", p.Inventory.Sync), p.Inventory.Status
	changed := status.State != p.Before.State || status.Message != p.Before.Message
	s.owed = s.owed || changed || p.Accepted
	for _, o := range p.Outcomes {
		if o.Change != "" {
			s.owed = true
			s.changes[o.Change]++
		}
	}
	r.reportProblems(p, s, changed)

	switch {
	case status.State == inventory.Degraded:
		if changed {
			r.emitEvent(p.Reference, syncFailed, fmt.Sprintf("at %s: %s", AbbreviateRevision(p.Revision), status.Message), name)
		}
	case status.State != inventory.Synced && status.State != inventory.Failed && status.State != inventory.Held && status.State != "":
		if changed || !s.begun {
			r.log.Info(strings.ToLower(string(status.State)), name, slog.String("message", status.Message))
		}
	case status.State != inventory.Synced || p.Incomplete || p.Departing:
	case s.owed:
		r.emitEvent(p.Reference, synced, fmt.Sprintf("at %s, with %s%s", AbbreviateRevision(p.Revision), FormatCount(len(p.Inventory.Entries), "object"), s.formatCounts()), name)
		s.owed = false
		clear(s.changes)
	case !s.begun:
		r.log.Info("up to date", name, slog.String("revision", AbbreviateRevision(p.Revision)), slog.Int("objects", len(p.Inventory.Entries)))
	}
}

// reportSuspensions tells of those that began or ended with the pass.
func (r *Reporter) reportSuspensions(p Reconcile) {
	name, now := slog.String("sync", p.Inventory.Sync), p.Inventory.Status.Suspended
	for _, suspension := range p.Suspensions {
		if subject := suspension.Subject(); slices.Contains(now, subject) && !slices.Contains(p.Before.Suspended, subject) {
			r.emitEvent(p.Reference, suspended, DescribeSuspension(suspension), name)
		}
	}
	for _, subject := range p.Before.Suspended {
		if !slices.Contains(now, subject) {
			r.emitEvent(p.Reference, resumed, subject+" is no longer suspended", name)
		}
	}
}

// reportProblems tells each problem once. After a restart it only logs those of a status that is as it was.
func (r *Reporter) reportProblems(p Reconcile, s *syncReportState, changed bool) {
	var news []string
	present := make(map[string]bool, len(p.Problems))
	for _, problem := range p.Problems {
		present[problem] = true
		// Someone who has pushed a fix wants to hear that it did not work.
		if !s.problems[problem] || p.Fresh && len(p.Problems) <= maxProblemEvents {
			news = append(news, problem)
		}
	}
	s.problems = present
	if more := len(news) - maxProblemEvents; more > 0 {
		news = append(news[:maxProblemEvents], "and "+FormatCount(more, "more problem"))
	}
	revision := AbbreviateRevision(cmp.Or(p.FailedRevision, p.Revision))
	for _, problem := range news {
		if s.begun || changed {
			r.events.send(p.Reference, syncFailed, fmt.Sprintf("at %s: %s", revision, problem))
		}
		r.logEvent(syncFailed, problem, slog.String("sync", p.Inventory.Sync), slog.String("revision", revision))
	}
}

func (s *syncReportState) formatCounts() string {
	var parts []string
	for _, change := range []sync.Change{sync.Created, sync.Updated, sync.Replaced, sync.Adopted} {
		if s.changes[change] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", s.changes[change], change))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}
