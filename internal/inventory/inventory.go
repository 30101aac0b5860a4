// Package inventory records what each sync manages, in ConfigMaps.
// docs/inventory.md describes the format.
package inventory

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// Inventory is the record of one sync. Entries are never changed in place, so
// a Clone is cheap and may be read while the original moves on.
type Inventory struct {
	Header
	Entries map[object.ID]*Entry
}

// Header is what an inventory says about its sync.
type Header struct {
	Sync   string `json:"sync"`
	Source string `json:"source,omitempty"`
	// Pattern is the path in the configuration, and Dir the one it gave.
	Pattern string `json:"pattern,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// Key is the identity of the key that made the digests.
	Key    object.Digest `json:"key"`
	Render Render        `json:"render,omitzero"`
	Status Status        `json:"status,omitzero"`
}

// Render describes the sync's last good render.
type Render struct {
	Revision string `json:"revision"`
	// Inputs covers all that the render read; Objects, all that it gave.
	Inputs  object.Digest `json:"inputs"`
	Objects object.Digest `json:"objects"`
	Count   int           `json:"count"`
	// Kustomizations are the directories that were built with kustomize.
	Kustomizations []string `json:"kustomizations,omitempty"`
	// EmptyFiles are the inputs that had no content.
	EmptyFiles []string `json:"emptyFiles,omitempty"`
}

// State sums up a sync in one word.
type State string

// The states.
const (
	Synced      State = "Synced"
	Progressing State = "Progressing"
	Conflict    State = "Conflict"
	Held        State = "Held"
	Failed      State = "Failed"
	Degraded    State = "Degraded"
	Suspended   State = "Suspended"
	Observing   State = "Observing"
)

// States lists every state, those that need attention first.
var States = []State{Failed, Degraded, Held, Conflict, Suspended, Progressing, Observing, Synced}

// Status is how a sync's last pass ended.
type Status struct {
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
	// Hold stands for exactly what is held now. An approval must quote it.
	Hold object.Digest `json:"hold,omitempty"`
	// Approved is the last Hold that was released.
	Approved object.Digest `json:"approved,omitempty"`
	// Ailing is one of the objects that are worst off, unless Health is Healthy. Its
	// reason is not stored, or each step of a rollout would be a write.
	Health          object.HealthStatus `json:"health,omitempty"`
	UnhealthyObject object.ID           `json:"ailing,omitzero"`
	// UnreadySince is when the objects last stopped being healthy, or Git last changed them.
	UnreadySince time.Time `json:"unreadySince,omitzero"`
	// Suspended are the subjects of the suspensions that the last pass kept to.
	Suspended []string `json:"suspended,omitempty"`
	// Pending counts the objects that only a suspension, or observing, keeps from being written.
	Pending int `json:"pending,omitempty"`
}

// Entry is the record of one object.
type Entry struct {
	object.ID
	// File is where Git last declared the object. It is empty in format 1.
	File string `json:"file,omitempty"`
	// UID is empty until the agent has written the object.
	UID types.UID `json:"uid,omitempty"`
	// AddedBy stands for the push that brought the object.
	AddedBy object.Digest `json:"added,omitempty"`
	// Desired is the digest of Git's object at the last write, or at the write ahead.
	Desired object.Digest `json:"desired,omitempty"`
	// Live is the object's fingerprint, if nobody else had set anything in it.
	Live object.Digest `json:"live,omitempty"`
	// Fields is the baseline. It stays encoded, as few passes need it.
	Fields  json.RawMessage `json:"fields,omitempty"`
	Drift   []Drift         `json:"drift,omitempty"`
	Removal *Removal        `json:"leaving,omitempty"`
	// Mutated are the paths in Fields at which the server stored another value than Git's. The empty path stands for all.
	Mutated []string `json:"mutated,omitempty"`
	// HeldWrite is set while a write that would lose data needs approval.
	HeldWrite *HeldWrite `json:"heldWrite,omitempty"`
	// Keep is whether Git marks the object to be kept. The live object may lack the mark.
	Keep bool `json:"keep,omitempty"`
	// Adopted is whether the object existed before the agent first wrote it.
	Adopted bool `json:"adopted,omitempty"`
	// Skipped is whether the object's apply policy says not to write Desired.
	Skipped bool `json:"skipped,omitempty"`
	// Unpruned is whether the object was removed from Git while its sync did not prune.
	Unpruned bool `json:"orphaned,omitempty"`
	// JobSpec is the digest of the spec with which a Job that has a TTL ran. Without a UID, it may have run.
	JobSpec object.Digest `json:"jobSpec,omitempty"`
	// Sensitive is whether the last write held something decrypted, or from a Secret.
	Sensitive bool `json:"hidden,omitempty"`
	// Succeeded is whether a Job that others wait for was seen to, before its TTL removed it.
	Succeeded bool `json:"succeeded,omitempty"`
	// SharedWith are the other syncs that declare the object. After a restart, they may take a while to say so again.
	SharedWith []string `json:"sharers,omitempty"`
}

// Drift is a difference that stands.
type Drift struct {
	// Path is empty for a whole object.
	Path      string           `json:"path"`
	Type      drift.Type       `json:"type"`
	Manager   string           `json:"manager"`
	Situation policy.Situation `json:"situation"`
	Action    policy.Action    `json:"action"`
	// Live is the value that is kept, and Git what Git had at the last write.
	// Both are empty if the key that made them was lost.
	Live  object.Digest `json:"live,omitempty"`
	Git   object.Digest `json:"git,omitempty"`
	Since time.Time     `json:"since"`
}

// IsSameOccurrence reports whether two records are of one value that has stood all the time.
func (d Drift) IsSameOccurrence(other Drift) bool {
	return d.Path == other.Path && d.Since.Equal(other.Since)
}

// IsControllerAddition reports whether a controller added the field, and that is in nobody's way.
func (d Drift) IsControllerAddition() bool {
	return d.Type == drift.Added && d.Action != policy.Fail && policy.ClassifyManager(d.Manager) == policy.Controller
}

// New returns an empty inventory.
func New(sync string) Inventory {
	return Inventory{Sync: sync, Entries: map[object.ID]*Entry{}}
}

// Clone returns a copy whose set of entries can be changed.
func (inv Inventory) Clone() Inventory {
	inv.Entries = maps.Clone(inv.Entries)
	return inv
}

// ListSorted returns the entries in a stable order.
func (inv Inventory) ListSorted() []*Entry {
	return slices.SortedFunc(maps.Values(inv.Entries), func(a, b *Entry) int { return object.Compare(a.ID, b.ID) })
}

// Equal reports whether two inventories would be stored alike.
func (inv Inventory) Equal(other Inventory) bool {
	return reflect.DeepEqual(inv.Header, other.Header) && maps.EqualFunc(inv.Entries, other.Entries, (*Entry).Equal)
}

// Rekey forgets every digest that another key made. Identities and standing
// drift stay.
func (inv *Inventory) Rekey(key object.Digest) {
	if inv.Key == key {
		return
	}
	inv.Key, inv.Render.Inputs, inv.Render.Objects = key, "", ""
	for id, old := range inv.Entries {
		entry := *old
		entry.Desired, entry.JobSpec, entry.Live, entry.Fields, entry.Drift = "", "", "", nil, slices.Clone(old.Drift)
		for i := range entry.Drift {
			entry.Drift[i].Live, entry.Drift[i].Git = "", ""
		}
		inv.Entries[id] = &entry
	}
}

// Equal reports whether two entries, either of which may be nil, say the same.
func (e *Entry) Equal(other *Entry) bool {
	return e == other || reflect.DeepEqual(e, other)
}

// DecodeBaseline decodes the baseline, which is nil if there is none.
func (e *Entry) DecodeBaseline() (drift.Baseline, error) {
	var baseline drift.Baseline
	if len(e.Fields) == 0 {
		return baseline, nil
	}
	if err := json.Unmarshal(e.Fields, &baseline); err != nil {
		return nil, fmt.Errorf("decode baseline: %w", err)
	}
	return baseline, nil
}

// IsDeclared reports whether Git declared a field at the last write.
func (e *Entry) IsDeclared(path string) bool {
	return bytes.Contains(e.Fields, append(object.Encode(path), ':'))
}

// CameFromGit reports whether Git had the value with the given digest at path, at the last write.
func (e *Entry) CameFromGit(path string, digest object.Digest) bool {
	return !slices.Contains(e.Mutated, path) && !slices.Contains(e.Mutated, "") &&
		bytes.Contains(e.Fields, slices.Concat(object.Encode(path), []byte(":"), object.Encode(digest)))
}
