package cli

import (
	"testing"

	"github.com/trueup-dev/trueup/internal/jsontest"
)

func TestOutputKeysAreStable(t *testing.T) {
	jsontest.ExpectKeys[overview](t, `
		agent namespace running sources.error sources.name sources.revision suspensions.object.group suspensions.object.kind suspensions.object.name
		suspensions.object.namespace suspensions.reason suspensions.since suspensions.sync suspensions.until syncs.ailing syncs.drift.action
		syncs.drift.field syncs.drift.manager syncs.drift.object.group syncs.drift.object.kind syncs.drift.object.name syncs.drift.object.namespace
		syncs.drift.since syncs.drift.type syncs.health syncs.held.objects syncs.held.reason syncs.held.reasons syncs.held.write syncs.message syncs.mode
		syncs.name syncs.objects syncs.orphaned syncs.path syncs.pendingPrune syncs.revision syncs.source syncs.status`)
	jsontest.ExpectKeys[prediction](t, `
		revisions syncs.errors syncs.held syncs.objects.action syncs.objects.drift.action syncs.objects.drift.atomic syncs.objects.drift.cause
		syncs.objects.drift.consequence syncs.objects.drift.field syncs.objects.drift.git syncs.objects.drift.live syncs.objects.drift.manager
		syncs.objects.drift.rule syncs.objects.drift.since syncs.objects.drift.situation syncs.objects.drift.type syncs.objects.file syncs.objects.git.field
		syncs.objects.git.from syncs.objects.git.to syncs.objects.git.type syncs.objects.object.group syncs.objects.object.kind syncs.objects.object.name
		syncs.objects.object.namespace syncs.objects.paused syncs.objects.reason syncs.path syncs.paused syncs.sync`)
	jsontest.ExpectKeys[explanation](t, `
		action drift.action drift.atomic drift.cause drift.consequence drift.field drift.git drift.live drift.manager drift.rule drift.since drift.situation
		drift.type errors file git.field git.from git.to git.type object.group object.kind object.name object.namespace paused reason revision sync`)
}
