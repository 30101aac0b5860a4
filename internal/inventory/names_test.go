package inventory

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/trueup-dev/trueup/internal/jsontest"
	"github.com/trueup-dev/trueup/internal/object"
)

func TestStoredKeysAreStable(t *testing.T) {
	jsontest.ExpectKeys[head](t, `
		dir dropped.group dropped.kind dropped.name dropped.namespace format key objects.added objects.adopted objects.desired objects.drift.action
		objects.drift.git objects.drift.live objects.drift.manager objects.drift.path objects.drift.since objects.drift.situation objects.drift.type
		objects.fields objects.file objects.group objects.heldWrite.approved objects.heldWrite.desired objects.heldWrite.held.cause
		objects.heldWrite.held.reason objects.heldWrite.since objects.hidden objects.jobSpec objects.keep objects.kind objects.leaving.afterFailure
		objects.leaving.approved objects.leaving.emptiedFiles objects.leaving.held.cause objects.leaving.held.reason objects.leaving.mass
		objects.leaving.push objects.leaving.reviewed objects.leaving.rewound objects.leaving.shrunk objects.leaving.since objects.leaving.stray
		objects.leaving.suspects objects.leaving.switched objects.live objects.mutated objects.name objects.namespace objects.orphaned objects.sharers
		objects.skipped objects.succeeded objects.uid parts pattern render.count render.emptyFiles render.inputs render.kustomizations render.objects
		render.revision source status.ailing.group status.ailing.kind status.ailing.name status.ailing.namespace status.approved status.health status.hold
		status.message status.pending status.state status.suspended status.unreadySince sync`)
	jsontest.ExpectKeys[Suspension](t, `
		object.group object.kind object.name object.namespace reason since sync until`)
	jsontest.ExpectKeys[reclaim](t, `
		drift.action drift.git drift.live drift.manager drift.path drift.since drift.situation drift.type object.group object.kind object.name
		object.namespace`)
}

// Commands compare these values, and approvals are digests of them.
func TestStoredValuesAreStable(t *testing.T) {
	store := NewStore(nil, "agent", "")
	for expected, actual := range map[string]any{
		"[Failed Degraded Held Conflict Suspended Progressing Observing Synced]": States,
		"[Healthy Unready Degraded]": []object.HealthStatus{object.Healthy, object.Unready, object.Degraded},
		"[CascadesToData CascadesToKept ChangeUnapplied ConfirmationRequired ContentsUnknown DataNotInGit DependentsUnknown HoldsData InputEmptied " +
			"JobMayHaveRun KindInUse LostKustomization NamespaceInUse PathMissing PruneWasDisabled RenderShrank RendersNothing SiblingBroken " +
			"SourceRewound SourceSwitched SourceUnavailable Stray TooMany]": slices.Sorted(maps.Keys(holdTexts)),
		"[every sync the sync a Secret b/c]": []string{
			Suspension{}.Subject(), Suspension{Sync: "a"}.Subject(), Suspension{Object: object.ID{Kind: "Secret", Namespace: "b", Name: "c"}}.Subject(),
		},
		"[agent.inventory.a agent.part.a.1 agent.source.b agent.control agent.config agent.key agent.leader]": []string{
			store.buildName(RoleInventory, "a"), store.buildName(RolePart, "a", "1"), store.buildName(RoleSource, "b"),
			store.buildName(RoleControl), store.buildName(RoleConfig), store.buildName(RoleKey), store.buildName(RoleLeader),
		},
		"[trueup.dev/state-of trueup.dev/role inventory.json part config.json approve. fetch. suspend. reclaim.]": []string{
			StateLabel, RoleLabel, headKey, partKey, configKey, approvePrefix, fetchPrefix, suspendPrefix, reclaimPrefix,
		},
	} {
		if fmt.Sprint(actual) != expected {
			t.Errorf("the values are %v, expected %s", actual, expected)
		}
	}
}
