package sync

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// Wait is why Git's changes are not applied yet. The zero value is none.
type Wait struct {
	For string
	// Terminal is whether it will not end by itself.
	Terminal bool
}

// waves returns the sync's objects in the order of their waves. A CRD or a Namespace that names none comes first.
func waves(objects []object.Desired) [][]object.Desired {
	if !slices.ContainsFunc(objects, func(d object.Desired) bool { return d.Wave.IsSet }) {
		return [][]object.Desired{objects}
	}
	byNumber := map[int][]object.Desired{}
	for _, d := range objects {
		number := d.Wave.Number
		if !d.Wave.IsSet && plan.GetStage(d.ID) == plan.StagePrerequisites {
			number = math.MinInt
		}
		byNumber[number] = append(byNumber[number], d)
	}
	var ordered [][]object.Desired
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		ordered = append(ordered, byNumber[number])
	}
	return ordered
}

// holdBack returns a wave as it may be applied during a wait. An object that Git
// has changed stays as it was last applied, so that its drift is still repaired.
// If that is not known, as after a restart, it is only looked at.
func (p *pass) holdBack(wave []object.Desired, wait Wait) []object.Desired {
	if wait.For == "" || !p.waits() {
		return wave
	}
	var kept []object.Desired
	for _, d := range wave {
		entry := p.inventory.Entries[d.ID]
		if o := (plan.Object{Desired: d, Entry: entry}); o.IsUnapplied() {
			p.result.Waited = cmp.Or(p.result.Waited, wait)
			if i, found := slices.BinarySearchFunc(p.inForce, d, byID); !o.IsWritten() {
				continue
			} else if found && p.inForce[i].Digest == entry.Desired {
				d = p.inForce[i]
			} else {
				p.unready[d.ID] = true
			}
		}
		kept = append(kept, d)
	}
	return kept
}

// waits reports whether the pass writes, and so has reason to wait.
func (p *pass) waits() bool { return p.DryRun == nil && p.pauseOf(object.ID{}) == "" }

func byID(a, b object.Desired) int { return object.Compare(a.ID, b.ID) }

// waitAfter says what the next wave has to wait for in one that has been gone through.
func (p *pass) waitAfter(wave []object.Desired) (wait Wait) {
	for _, d := range wave {
		m := cmp.Or(p.memory[d.ID], &objectState{})
		switch ailment := p.ailmentOf(d); {
		case p.getPlanObject(d).IsUnapplied() && !p.ranAndExpired(d):
			return Wait{For: fmt.Sprintf("%s, of an earlier wave, to be applied", d.ID), Terminal: m.refused || m.blocked || len(m.holds) > 0 || m.pending || m.tries >= hopefulTries}
		case ailment.Status != "" && !wait.Terminal:
			wait = Wait{For: fmt.Sprintf("%s, of an earlier wave, to be healthy", d.ID), Terminal: ailment.Status == object.Degraded}
		}
	}
	return wait
}

// ailmentOf goes by what the watch last saw. A Job that others wait for must have been
// seen to succeed: its TTL would remove a failed one too.
func (p *pass) ailmentOf(d object.Desired) object.Health {
	kind, watched := p.kinds[p.watchFor(d)]
	if !watched || kind.err != nil {
		return object.Health{}
	}
	live := p.Cache.Get(kind.resource, d.ID)
	if !p.ordered || !p.ranAndExpired(d) {
		return live.Health
	}
	if live.UID != "" && live.Health.Status == "" || p.Cache.GetCompletedUID(kind.resource, d.ID) == p.inventory.Entries[d.ID].UID {
		p.edit(d.ID, func(e *inventory.Entry) { e.Succeeded = true })
	}
	if live.UID == "" && !p.inventory.Entries[d.ID].Succeeded {
		return object.Health{Status: object.Degraded, Reason: "it is gone, and was not seen to succeed; change its spec in Git to run it again"}
	}
	return live.Health
}
