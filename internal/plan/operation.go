// Package plan turns what Git declares, what the inventory recorded and what
// the cluster holds into steps. It does no I/O: where it needs to know more,
// its answer says so.
package plan

import (
	"bytes"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// Object is one desired object in its sync.
type Object struct {
	Agent string
	// Sync and Dir are the sync's name and directory.
	Sync, Dir string
	Key       object.Key
	Desired   object.Desired
	// Entry is nil if no inventory has the object.
	Entry *inventory.Entry
}

// Memo remembers the last look at an object, so that the next can be skipped.
type Memo struct {
	Desired, Live object.Digest
	// Simple is whether a plain apply would carry out any change in Git.
	Simple bool
	// RequeueAt, if set, is when to look again although nothing has changed.
	RequeueAt time.Time
}

// IsDue reports whether the memo has run out.
func (m Memo) IsDue(now time.Time) bool {
	return !m.RequeueAt.IsZero() && !now.Before(m.RequeueAt)
}

// Operation is how much work an object needs.
type Operation int

// The routes, cheapest first.
const (
	// Skip sends no request.
	Skip Operation = iota
	// Create is one apply that fails if the object exists.
	Create
	// Update is one apply that fails if anyone else owns a field that it changes.
	Update
	// Examine compares field by field.
	Examine
)

const replicasPath = "spec.replicas"

// SelectOperation picks the route from digests alone. live is the zero Live if the
// watch knows no such object.
func (o Object) SelectOperation(live object.Live, memo Memo, now time.Time) Operation {
	seen := memo.Live == live.Fingerprint && (live.UID == "" || live.Fingerprint != "") && !memo.IsDue(now)
	switch {
	case seen && memo.Desired == o.Desired.Digest:
		return Skip
	case live.UID == "":
		return Create
	case o.Entry == nil || live.Fingerprint == "":
		return Examine
	}
	isRestricted := o.Desired.Marks.ApplyPolicy != object.ApplyAlways || live.Marks.ApplyPolicy == object.ApplyNever
	pristine := o.Entry.Live == live.Fingerprint
	switch {
	case pristine && !o.gitChanged(live):
		return Skip
	case isRestricted || o.Desired.DeletesClaimsOnScale || live.DeletesClaimsOnScale:
		return Examine
	case !o.Desired.SetsReplicas && o.Entry.IsDeclared(replicasPath):
		// An autoscaler may need the count kept.
		return Examine
	case o.Desired.ID.IsCustomResource() && (bytes.Contains(o.Desired.JSON, []byte(":{}")) || bytes.Contains(o.Desired.JSON, []byte(":[]"))):
		// Git may have emptied something, which an apply cannot do.
		return Examine
	case (pristine || seen && memo.Simple) && o.gitChanged(live):
		return Update
	default:
		return Examine
	}
}

// IsExpired reports whether an absent object is a Job that has run, and that its
// TTL has removed. To create it again would be to run it again.
func (o Object) IsExpired() bool {
	return o.Desired.HasTTL && o.IsWritten() && (o.Entry.JobSpec == o.Desired.JobSpec || o.Entry.Desired == o.Desired.Digest || o.Entry.Desired == "")
}

// MayHaveExpired reports whether a Job with a TTL may have run under an inventory that was lost.
func (o Object) MayHaveExpired() bool {
	return o.Desired.HasTTL && o.Entry != nil && !o.IsWritten() && o.Entry.JobSpec == o.Desired.JobSpec
}

// IsWritten reports whether the agent is known to have written the object.
func (o Object) IsWritten() bool {
	return o.Entry != nil && o.Entry.UID != ""
}

// IsUnapplied reports whether Git has a change that the cluster has yet to get.
func (o Object) IsUnapplied() bool {
	return o.Entry == nil || !o.IsWritten() && !o.Entry.Skipped || o.Entry.Desired != o.Desired.Digest
}

func (o Object) gitChanged(live object.Live) bool {
	return o.Entry == nil || o.Entry.Desired != o.Desired.Digest || live.Sync != o.Sync
}

// BuildContent returns Git's object as the agent applies it.
func (o Object) BuildContent() (map[string]any, error) {
	return o.Desired.BuildContent(o.Agent, o.Sync)
}

// entry returns a copy of the entry to change.
func (o Object) entry() *inventory.Entry {
	if o.Entry == nil {
		return &inventory.Entry{ID: o.Desired.ID}
	}
	return new(*o.Entry)
}
