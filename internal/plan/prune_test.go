package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

func newID(kind, namespace, name string) object.ID {
	return object.ID{Kind: kind, Namespace: namespace, Name: name}
}

func TestMarkRemovalsAttributesEmptyFiles(t *testing.T) {
	entries := []*inventory.Entry{{File: "app/db.yaml"}, {File: "app/sub/web.yaml"}}
	for name, c := range map[string]struct {
		before, now, plainDirs, expected []string
	}{
		"no empty file":        {nil, nil, nil, []string{"", ""}},
		"own manifest":         {nil, []string{"app/db.yaml"}, nil, []string{"app/db.yaml", ""}},
		"link to a directory":  {nil, []string{"app/sub"}, []string{"app"}, []string{"", "app/sub"}},
		"values":               {nil, []string{"app/values.yaml"}, nil, []string{"app/values.yaml", "app/values.yaml"}},
		"values, always empty": {[]string{"app/values.yaml"}, []string{"app/values.yaml"}, nil, []string{"", ""}},
		"new empty plain file": {nil, []string{"app/new.yaml"}, []string{"app"}, []string{"", ""}},
		"manifest and values":  {nil, []string{"app/db.yaml", "app/values.yaml"}, nil, []string{"app/db.yaml app/values.yaml", "app/values.yaml"}},
		"two values files":     {nil, []string{"a.yaml", "b.yaml"}, nil, []string{"a.yaml b.yaml", "a.yaml b.yaml"}},
		"moved manifest":       {nil, []string{"app/data/db.yaml"}, []string{"app/data"}, []string{"app/data/db.yaml", ""}},
	} {
		change := RenderChange{Last: inventory.Render{Inputs: "a", EmptyFiles: c.before}, Present: inventory.Render{Inputs: "b", EmptyFiles: c.now}, PlainDirs: c.plainDirs}
		var actual []string
		for _, mark := range change.MarkRemovals(entries) {
			actual = append(actual, strings.Join(mark.EmptiedFiles, " "))
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%s: the emptied files are %q, expected %q", name, actual, c.expected)
		}
	}
}

func TestPendingCreatesHoldOnlyPossibleMoves(t *testing.T) {
	const push, otherPush = "push", "other"
	removed := newID("Service", "shop", "db")
	for name, c := range map[string]struct {
		create             object.ID
		state              CreateState
		changedBy, addedBy object.Digest
		isHeld             bool
	}{
		"failed, in a changed sync":         {newID("Secret", "shop", "x"), CreateFailed, push, otherPush, true},
		"failed, added before a restart":    {newID("Secret", "shop", "x"), CreateFailed, "", push, true},
		"failed, in an unchanged sync":      {newID("Service", "shop", "x"), CreateFailed, otherPush, otherPush, false},
		"same name, in an unchanged sync":   {newID("Service", "new", "db"), CreateWaiting, otherPush, otherPush, true},
		"waiting, same kind":                {newID("Service", "shop", "x"), CreateWaiting, push, push, true},
		"waiting, other kind":               {newID("Secret", "shop", "x"), CreateWaiting, push, push, false},
		"only observed, same kind":          {newID("Service", "shop", "x"), CreateObserved, push, push, false},
		"only observed, same kind and name": {newID("Service", "new", "db"), CreateObserved, push, push, true},
	} {
		sibling := Sibling{Sync: "b", ChangedBy: c.changedBy}
		sibling.Creates.Add(c.create, c.addedBy, c.state)
		holds, _ := PruneGuards{Siblings: []Sibling{sibling}}.ListHolds(&inventory.Entry{ID: removed, Removal: &inventory.Removal{Push: push}}, nil)
		if isHeld := len(holds) > 0; isHeld != c.isHeld {
			t.Errorf("%s: the holds are %v", name, holds)
		}
	}
}

func TestPruneRanksAreOrdered(t *testing.T) {
	inWave := func(number int) object.Live { return object.Live{Wave: object.Wave{Number: number, IsSet: true}} }
	custom := object.ID{Group: "example.com", Kind: "Gadget"}
	ranks := []PruneRank{
		GetPruneRank(newID("ConfigMap", "", ""), inWave(1)),
		GetPruneRank(object.ID{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}, object.Live{}),
		GetPruneRank(newID("Service", "", ""), object.Live{HasFinalizers: true}),
		GetPruneRank(newID("Service", "", ""), object.Live{}),
		GetPruneRank(newID("Namespace", "", ""), inWave(0)),
		GetPruneRank(custom, inWave(-1)),
		GetPruneRank(custom, object.Live{Marks: object.Marks{PruneLast: true}}),
		GetPruneRank(newID("Namespace", "", ""), object.Live{}),
	}
	for i := 1; i < len(ranks); i++ {
		if ranks[i-1].Compare(ranks[i]) >= 0 {
			t.Errorf("rank %d (%v) does not precede rank %d (%v)", i-1, ranks[i-1], i, ranks[i])
		}
	}
}

func TestPruneBarrierBlocksLaterRemovalsOnlyForAFinalizer(t *testing.T) {
	now := time.Now()
	var barrier PruneBarrier
	if barrier.Blocks(now) {
		t.Error("an empty barrier blocks")
	}
	if barrier.Add(now, false); !barrier.Blocks(now) || barrier.Blocks(now.Add(time.Second)) {
		t.Error("expected the barrier to block only what was removed no later")
	}
	if barrier.Add(now, true); !barrier.Blocks(now.Add(time.Second)) {
		t.Error("expected a finalizer to block a later removal")
	}
}
