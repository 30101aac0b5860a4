package agent

import (
	"fmt"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/source"
)

// pruneWait is what a local directory has to do before anything is pruned. The zero value is nothing.
type pruneWait struct {
	awaits string
	// ends is whether time alone ends it.
	ends bool
}

// debounceSnapshot takes a local directory for unchanged if no render would notice, as when a log grows in it.
// Only a look at the files, never the clock alone, lets pruning begin.
func (p *poller) debounceSnapshot(snapshot source.Snapshot) source.Snapshot {
	unsteady := snapshot.Debounce
	if unsteady.Period == 0 {
		return snapshot
	}
	if snapshot.Revision != p.revision {
		targets, err := targetsOf(snapshot.Tree, p.entries)
		if err != nil || p.revision == "" || len(targets) != len(p.rendered) ||
			slices.ContainsFunc(targets, func(t target) bool { return !p.rendered[t.dir].inputs.IsUnchanged(snapshot.Tree) }) {
			p.changedAt = time.Now()
		} else {
			snapshot.Revision = p.revision
		}
	}
	switch {
	case unsteady.EmptyFile != "":
		p.holdPruning(pruneWait{awaits: unsteady.EmptyFile + ", which is empty, to be filled or removed"})
	case time.Since(p.changedAt) < unsteady.Period:
		p.holdPruning(pruneWait{awaits: fmt.Sprintf("the directory to stay as it is for %s", unsteady.Period), ends: true})
	default:
		p.holdPruning(pruneWait{})
	}
	return snapshot
}

// unsteadied starts the wait again, when a local directory cannot be read.
func (p *poller) unsteadied() {
	if !p.changedAt.IsZero() {
		p.changedAt = time.Now()
		p.holdPruning(pruneWait{awaits: "the directory to be readable"})
	}
}

func (p *poller) holdPruning(wait pruneWait) {
	if wait != p.pruneWait {
		p.pruneWait = wait
		p.post(func() {
			p.state.pruneWait = wait
			for _, s := range p.syncs {
				if s.source == p.state && (s.awaitsSettling || s.busy) {
					p.wake(s)
				}
			}
		})
	}
}
