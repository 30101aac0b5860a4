package e2e

import (
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// deployExpiredJob returns a test environment whose Job has succeeded, and has been removed as by its TTL.
func deployExpiredJob(t *testing.T) *testEnv {
	t.Helper()
	w := newDeployedEnv(t, plain, oneSync, merged(numbered("app", "c", 1), files{"app/job.yaml": job("", "ttlSecondsAfterFinished: 1")}))
	w.CompleteJob("job/migrate")
	w.RunKubectl("delete", "job", "migrate", "--cascade=background")
	w.quiet()
	return w
}

func (w *testEnv) ExpectJobNotCreated(action func()) {
	w.t.Helper()
	w.RecordRequests(action)
	w.ExpectField("job/migrate", "metadata.uid", absent)
}

func TestExpiredJobRunsAgainOnlyForAChangedSpec(t *testing.T) {
	t.Parallel()
	w := deployExpiredJob(t)
	for _, lost := range [][]string{nil, {"configmap/$NS.inventory.app"}, {"secret/$NS.key"}, {"configmap/$NS.inventory.app", "secret/$NS.key"}} {
		w.ExpectJobNotCreated(func() {
			w.Stop()
			for _, ref := range lost {
				w.Delete(ref)
			}
			w.Start()
			w.Push(files{"app/job.yaml": job("labels: {release: r"+w.revision[:8]+"}", "ttlSecondsAfterFinished: 1")})
			w.ExpectAllSynced()
		})
	}

	w.Stop()
	w.Delete("configmap/$NS.inventory.app")
	w.Push(files{"app/job.yaml": job("", "ttlSecondsAfterFinished: 1, backoffLimit: 0")})
	w.Start()
	w.ExpectObjects("job/migrate")
}

func TestJobIsHeldWhenEveryRecordOfItsRunIsLost(t *testing.T) {
	t.Parallel()
	w := deployExpiredJob(t)
	w.ExpectJobNotCreated(func() {
		w.Stop()
		w.RunKubectl("delete", "configmaps,secrets", "-l", "trueup.dev/state-of=$NS")
		w.Start()
		w.Push(files{"app/job.yaml": job("labels: {release: two}", "ttlSecondsAfterFinished: 1")})
		w.ExpectDurableHolds(heldObjects{"Job/migrate": {inventory.JobMayHaveRun}})
	})
	w.Approve("app")
	w.WaitForObjects("job/migrate")
	w.ExpectAllSynced()
}
