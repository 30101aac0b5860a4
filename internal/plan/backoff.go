package plan

import (
	"maps"
	"time"

	"github.com/trueup-dev/trueup/internal/field"
)

const (
	// fightAfter overwrites of one field, each within calm of the one before, are a fight.
	fightAfter = 5
	calm       = time.Minute
	firstPause = time.Second
	maxBackoff = 10 * time.Minute
)

// OverwriteBackoff holds the recent overwrites in one object, by field. The empty path
// is the object itself, being deleted. The zero value is none.
type OverwriteBackoff map[string]RepeatedOverwrite

// RepeatedOverwrite is a run of overwrites of one field.
type RepeatedOverwrite struct {
	Count int
	// Delay is how long the next overwrite waits. It is zero until the run is a fight.
	Delay time.Duration
	last  time.Time
}

// GetRetryTime returns when a field may be overwritten again.
func (f OverwriteBackoff) GetRetryTime(path field.Path) time.Time {
	if len(f) == 0 {
		return time.Time{}
	}
	fight := f[path.String()]
	if fight.Delay == 0 {
		return time.Time{}
	}
	return fight.last.Add(fight.Delay)
}

// DropExpired drops the runs that have calmed down.
func (f OverwriteBackoff) DropExpired(now time.Time) {
	maps.DeleteFunc(f, func(_ string, fight RepeatedOverwrite) bool { return fight.isExpired(now) })
}

// RecordOverwrite counts an overwrite, and returns the run that it belongs to.
func (f OverwriteBackoff) RecordOverwrite(path field.Path, now time.Time) RepeatedOverwrite {
	fight := f[path.String()]
	if fight.isExpired(now) {
		fight = RepeatedOverwrite{}
	}
	fight.Count, fight.last = fight.Count+1, now
	if fight.Count >= fightAfter {
		fight.Delay = min(max(2*fight.Delay, firstPause), maxBackoff)
	}
	f[path.String()] = fight
	return fight
}

func (f RepeatedOverwrite) isExpired(now time.Time) bool {
	return now.Sub(f.last) > f.Delay+calm
}
