package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func TestTriage(t *testing.T) {
	pristine := &inventory.Entry{UID: "u", Desired: "old", Live: "clean"}
	scaled := &inventory.Entry{UID: "u", Desired: "old", Live: "clean", Fields: []byte(`{"spec.replicas":"x"}`)}
	live := func(fingerprint object.Digest) object.Live {
		return object.Live{UID: "u", Sync: "app", Fingerprint: fingerprint}
	}
	for name, c := range map[string]struct {
		desired object.Digest
		entry   *inventory.Entry
		live    object.Live
		memo    plan.Memo
		want    plan.Operation
	}{
		"unchanged":               {"old", pristine, live("clean"), plan.Memo{}, plan.Skip},
		"absent":                  {"old", pristine, object.Live{}, plan.Memo{Desired: "old", Live: "clean"}, plan.Create},
		"changed in Git":          {"new", pristine, live("clean"), plan.Memo{}, plan.Update},
		"edited":                  {"old", pristine, live("edited"), plan.Memo{Desired: "old", Live: "clean"}, plan.Examine},
		"drift already seen":      {"old", pristine, live("edited"), plan.Memo{Desired: "old", Live: "edited"}, plan.Skip},
		"its time is up":          {"old", pristine, live("edited"), plan.Memo{Desired: "old", Live: "edited", RequeueAt: now}, plan.Examine},
		"changed over drift":      {"new", pristine, live("edited"), plan.Memo{Desired: "old", Live: "edited"}, plan.Examine},
		"changed over no drift":   {"new", pristine, live("noted"), plan.Memo{Desired: "old", Live: "noted", Simple: true}, plan.Update},
		"replicas dropped":        {"new", scaled, live("clean"), plan.Memo{}, plan.Examine},
		"moved from another sync": {"old", pristine, object.Live{UID: "u", Sync: "other", Fingerprint: "clean"}, plan.Memo{}, plan.Update},
	} {
		o := plan.Object{Sync: "app", Desired: object.Desired{Digest: c.desired}, Entry: c.entry}
		if got := o.SelectOperation(c.live, c.memo, now); got != c.want {
			t.Errorf("%s takes route %d, want %d", name, got, c.want)
		}
	}
}

func TestFightDoublesItsPauseUpToALimitAndCalmsDown(t *testing.T) {
	fights, path, at := plan.OverwriteBackoff{}, field.NewPath("data", "k"), now
	var pauses []time.Duration
	for range 16 {
		pause := fights.RecordOverwrite(path, at).Delay
		pauses, at = append(pauses, pause/time.Second), at.Add(pause+time.Second)
	}
	if want := []time.Duration{0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600}; !slices.Equal(pauses, want) {
		t.Errorf("the pauses are %d", pauses)
	}
	if !fights.GetRetryTime(field.NewPath("data", "other")).IsZero() || fights.RecordOverwrite(path, at.Add(time.Minute)).Count != 1 {
		t.Error("a fight reaches beyond its field, or never ends")
	}
}

func id(n int) object.ID { return object.ID{Kind: "ConfigMap", Name: fmt.Sprint(n)} }

func TestMassDeletionTakesBothFigures(t *testing.T) {
	for _, c := range []struct {
		before, leaving, added int
		want                   bool
	}{{11, 11, 0, true}, {10, 10, 0, false}, {22, 11, 0, false}, {21, 11, 0, true}, {11, 11, 100, true}} {
		ledger, inv := plan.NewOwnershipIndex(), inventory.New("app")
		var desired []object.Desired
		for n := range c.before + c.added {
			inv.Entries[id(n)] = &inventory.Entry{ID: id(n)}
			if n >= c.before {
				inv.Entries[id(n)].AddedBy = "push"
			}
			if n >= c.leaving {
				desired = append(desired, object.Desired{ID: id(n)})
			}
		}
		ledger.RecordInventory("app", inv)
		ledger.Declare("app", desired, false)
		if got := ledger.AssessPrune([]string{"app"}, "push", plan.MassDeletionLimit{Objects: 10, Percent: 50}); got.MassDeletion != c.want {
			t.Errorf("%+v gives %+v", c, got)
		}
	}
}

// books plays syncs that do what the ledger tells them.
type books struct {
	ledger   *plan.OwnershipIndex
	declared map[string][]object.Desired
	stored   map[string]inventory.Inventory
}

var syncs = []string{"a", "b", "c"}

func (b books) wanted(id object.ID) bool {
	return slices.ContainsFunc(slices.Concat(b.declared["a"], b.declared["b"], b.declared["c"]), func(d object.Desired) bool { return d.ID == id })
}

func (b books) holders(id object.ID) int {
	return len(slices.DeleteFunc(slices.Clone(syncs), func(sync string) bool { return b.stored[sync].Entries[id] == nil }))
}

func (b books) assign(sync string) plan.Assignment {
	return b.ledger.Assign(sync, func(string) plan.Activity { return plan.Idle })
}

func (b books) pass(t *rapid.T, sync string) {
	share, inv := b.assign(sync), b.stored[sync].Clone()
	for _, entry := range share.Incoming {
		inv.Entries[entry.ID] = entry
	}
	for _, d := range share.Owned {
		if inv.Entries[d.ID] == nil && b.holders(d.ID) > 0 {
			t.Fatalf("%s would start %s afresh, and lose its baseline", sync, d.ID)
		}
		inv.Entries[d.ID] = &inventory.Entry{ID: d.ID}
	}
	for _, yielded := range share.Transferred {
		delete(inv.Entries, yielded)
		if b.holders(yielded) < 2 {
			t.Fatalf("%s orphans %s", sync, yielded)
		}
	}
	for _, departure := range share.PruneCandidates {
		delete(inv.Entries, departure.ID)
		if b.wanted(departure.ID) {
			t.Fatalf("%s prunes %s", sync, departure.ID)
		}
	}
	b.stored[sync] = inv
	b.ledger.RecordInventory(sync, inv)
}

// No declared object may be pruned or lose its entry, and in the end each has exactly one.
func TestLedgerLosesNothingInAnyOrder(t *testing.T) {
	someSync := rapid.SampledFrom(syncs)
	someObject := rapid.Map(rapid.IntRange(0, 3), func(n int) object.Desired { return object.Desired{ID: id(n)} })
	someObjects := rapid.SliceOfDistinct(someObject, func(d object.Desired) object.ID { return d.ID })
	rapid.Check(t, func(t *rapid.T) {
		b := books{plan.NewOwnershipIndex(), map[string][]object.Desired{}, map[string]inventory.Inventory{}}
		for _, sync := range syncs {
			b.stored[sync] = inventory.New(sync)
			b.ledger.Declare(sync, nil, false)
		}
		t.Repeat(map[string]func(*rapid.T){
			"pass":        func(t *rapid.T) { b.pass(t, someSync.Draw(t, "sync")) },
			"failed pass": func(t *rapid.T) { b.assign(someSync.Draw(t, "sync")) },
			"declare": func(t *rapid.T) {
				sync := someSync.Draw(t, "sync")
				b.declared[sync] = someObjects.Draw(t, "objects")
				b.ledger.Declare(sync, b.declared[sync], false)
			},
		})
		for _, sync := range slices.Repeat(syncs, 3) {
			b.pass(t, sync)
		}
		for n := range 4 {
			if got := b.holders(id(n)); got > 1 || (got == 1) != b.wanted(id(n)) {
				t.Fatalf("%s is in %d inventories; declared: %t", id(n), got, b.wanted(id(n)))
			}
		}
	})
}
