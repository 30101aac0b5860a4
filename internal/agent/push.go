package agent

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
)

// sourceState is the loop's view of one source.
type sourceState struct {
	settings.Source
	// tried is whether the first poll has ended; err is how the last one failed.
	tried bool
	err   error
	// pollTrigger has the poller poll now. Pokes that arrive meanwhile are merged.
	pollTrigger chan struct{}
	// requested is the number of the last request to poll; answered, of the last
	// before a poll that has ended. polled is whether any has.
	requested atomic.Int64
	answered  int64
	polled    bool
	// polledAt is when the last poll that has ended began; pollRequestedAt, when another source's pruning last asked for one.
	polledAt, pollRequestedAt time.Time

	// revision is empty until the source has been reached.
	revision string
	// push stands for the step from the stored revision to this one.
	push object.Digest
	// pushBeganAt is when the push's last commit arrived.
	pushBeganAt time.Time
	// commits are those of revision. isRewound is whether the push went back to an older one.
	commits   source.Commits
	isRewound bool
	// removedCount is how many objects the push removes, as of its review.
	removedCount int
	// upgrade is set until the source's record has this build of Trueup.
	upgrade *plan.Upgrade
	// lostJobs are the Jobs in the source's record that no inventory had at the start. hasJobRecords is false if the record is lost too.
	lostJobs      map[object.ID]*inventory.Entry
	hasJobRecords bool

	syncs     map[string]*syncState
	pruneWait pruneWait
	// origin stands for the URL.
	origin object.Digest
	// rendering and unapplied count the syncs that the push has yet to get through.
	rendering, unapplied int

	stored inventory.Source
	// saveAfter is when the record may be written again.
	saveAfter time.Time
	saving    bool
}

// settledFor reports whether every other sync has rendered the push and tried to apply it.
func (src *sourceState) settledFor(s *syncState) bool {
	others := src.unapplied
	if s != nil && s.applyPending {
		others--
	}
	return src.revision != "" && src.rendering == 0 && others == 0
}

// switched reports whether the present push comes from another repository than the one before.
func (src *sourceState) switched() bool {
	return src.stored.Origin != "" && src.stored.Origin != src.origin
}

// beginPush sorts out which syncs a revision has. With no revision, the source
// is out of reach and targets are those of the inventories.
func (a *agent) beginPush(src *sourceState, revision string, commits source.Commits, targets []target) {
	// A commit that arrives before the last has been reviewed makes one push with it.
	joins := src.rendering > 0
	if src.revision, src.rendering = revision, 0; !joins {
		// All commits since the stored revision are one push, also if the agent was killed between two of them.
		src.push = a.env.Key.Sum([]byte(src.stored.Revision), fmt.Append(nil, revision == src.stored.Revision))[:8]
	}
	if src.pushBeganAt = time.Now(); revision != "" {
		src.isRewound, src.commits = commits.IsRewindOf(src.commits) || joins && src.isRewound, commits.WithHistory(src.commits)
	}
	a.metrics.SetSourceSettled(src.Name, false)
	before := src.syncs
	src.syncs = make(map[string]*syncState, len(targets))
	names := a.newNamer(before)
	for _, s := range before {
		s.rendering = false
	}
	for _, t := range targets {
		s := before[t.dir]
		if s == nil {
			s = names.syncFor(t)
		}
		src.syncs[t.dir] = s
		s.source, s.entry, s.dir, s.dormant, s.ended = src, t.entry, t.dir, false, false
		s.rendering, s.urgent, s.inputsChanged = t.stale, t.urgent, t.stale || joins && s.inputsChanged
		s.born = s.inventory.Render.Revision == "" || len(s.inventory.Entries) == 0 || joins && s.born
		if t.stale {
			src.rendering++
		}
	}
	if revision != "" {
		a.endDeparted(src, targets)
	}
	a.sourceTried(src)
	if src.rendering == 0 {
		a.review(src)
	}
}

// endDeparted ends the syncs whose directories have left their globs.
func (a *agent) endDeparted(src *sourceState, targets []target) {
	for _, s := range a.syncs {
		if src.syncs[s.dir] == s {
			continue
		}
		entry := s.entry
		if entry == nil {
			entry = a.entryOf(s.inventory.Header)
		}
		if entry == nil || entry.Source != src.Name || !filetree.IsGlob(entry.Path) {
			continue
		}
		r := desiredState{render: &inventory.Render{Revision: src.revision}}
		if slices.ContainsFunc(targets, func(t target) bool { return t.entry == entry && t.unmatched }) {
			r.doubt = inventory.PathMissing.WithCause(entry.Path)
		}
		s.inputsChanged = false
		if s.ended && s.doubt == r.doubt {
			continue
		}
		if s.source == nil {
			s.dir = s.inventory.Dir
		}
		s.source, s.entry, s.dormant, s.ended, s.renderErr, s.names = src, entry, false, true, nil, nil
		a.declare(s, r)
		a.freshen(s)
	}
}

// entryOf returns the entry of the configuration that an inventory came from, or nil.
func (a *agent) entryOf(header inventory.Header) *settings.Sync {
	for i, entry := range a.Config.Syncs {
		if entry.Source == header.Source && entry.Path == header.Pattern {
			return &a.Config.Syncs[i]
		}
	}
	return nil
}

// sourceTried puts to rest the inventories that no sync has claimed, once every source has had its say.
func (a *agent) sourceTried(src *sourceState) {
	src.tried = true
	a.wakeDependents()
	for _, other := range a.sources {
		if !other.tried {
			return
		}
	}
	if a.retired {
		return
	}
	a.retired = true
	for _, s := range a.syncs {
		entry := a.entryOf(s.inventory.Header)
		switch {
		case s.source != nil || entry != nil && a.sources[entry.Source].revision == "":
		case s.inventory.Pattern == "" && len(s.inventory.Entries) > 0:
			a.keepOrphans(s)
		default:
			if count := len(s.inventory.Entries); count > 0 {
				a.Log.Warn("a sync is no longer configured; its objects stay as they are", "sync", s.name, "objects", count)
			}
			s.dormant = true
			a.metrics.RemoveSync(s.name)
			a.declare(s, desiredState{})
			a.wake(s)
		}
	}
}

func (a *agent) freshen(s *syncState) {
	if !s.applyPending {
		s.applyPending = true
		s.source.unapplied++
	}
	a.wake(s)
}

// endRender takes in one render. good is nil if there is nothing newer to go by.
func (a *agent) endRender(src *sourceState, dir string, good *desiredState, names map[string]bool, err error) {
	s := src.syncs[dir]
	s.rendering, s.renderErr, s.names = false, err, names
	if good != nil {
		// A right may have been withdrawn since the last commit.
		clear(s.cleared)
		if good.render.Inputs != s.inventory.Render.Inputs {
			s.changedBy = src.push
		}
		a.declare(s, *good)
	}
	if s.render != nil || err != nil {
		a.freshen(s)
	}
	src.rendering--
	if src.rendering == 0 {
		a.review(src)
	}
}

// applied notes that one more sync has tried to apply the push.
func (a *agent) applied(src *sourceState) {
	src.unapplied--
	a.settle(src)
}

// settle lets pruning begin, once the push has been through every sync.
func (a *agent) settle(src *sourceState) {
	if !src.settledFor(nil) {
		return
	}
	for _, s := range a.syncs {
		if s.source == src && s.awaitsSettling {
			s.next.retry = true
			a.wake(s)
		}
	}
	a.wakeAwaitingSource(src)
}
