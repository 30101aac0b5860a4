package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

func TestRememberedShareEqualsAFreshOne(t *testing.T) {
	syncs := []string{"a", "b", "c"}
	remembered := 0
	for seed := range uint64(20_000) {
		random := rand.New(rand.NewPCG(seed, 0))
		ledger, forgetful := NewOwnershipIndex(), NewOwnershipIndex()
		held := map[string][]object.ID{}
		for step := range 40 {
			sync := syncs[random.IntN(len(syncs))]
			switch random.IntN(6) {
			case 0:
				var desired []object.Desired
				for _, id := range someIDs(random) {
					desired = append(desired, object.Desired{ID: id, Digest: object.Digest(fmt.Sprint(random.IntN(2)))})
				}
				observes := random.IntN(4) == 0
				ledger.Declare(sync, desired, observes)
				forgetful.Declare(sync, desired, observes)
			case 1:
				if random.IntN(2) == 0 {
					held[sync] = someIDs(random)
				}
				inv := inventory.Inventory{Entries: map[object.ID]*inventory.Entry{}}
				for _, id := range held[sync] {
					inv.Entries[id] = &inventory.Entry{ID: id, SharedWith: syncs[:random.IntN(3)]}
				}
				ledger.RecordInventory(sync, inv)
				forgetful.RecordInventory(sync, inv)
			default:
				doing := Activity(random.IntN(int(Paused) + 1))
				activity := func(string) Activity { return doing }
				if ledger.alone[sync] {
					remembered++
				}
				clear(forgetful.alone)
				if got, want := spell(ledger.Assign(sync, activity)), spell(forgetful.Assign(sync, activity)); got != want {
					t.Fatalf("seed %d, step %d: the share of %s is\n%s\nwant\n%s", seed, step, sync, got, want)
				}
			}
		}
	}
	if remembered == 0 {
		t.Error("no share was remembered")
	}
}

func spell(share Assignment) string {
	slices.SortFunc(share.Transferred, object.Compare)
	return fmt.Sprint(share.Owned, share.SharedWith, len(share.Incoming), share.PreviousOwners, share.Transferred, share.PruneCandidates, len(share.Conflicts), share.Waiting != nil)
}

func someIDs(random *rand.Rand) (ids []object.ID) {
	for _, name := range []string{"w", "x", "y", "z"} {
		if random.IntN(5) == 0 {
			ids = append(ids, object.ID{Kind: "ConfigMap", Name: name})
		}
	}
	return ids
}
