package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// There is no kubelet, so these tests write the status that it would lead to.

// RollOut gives a Deployment of one replica the status of a finished rollout.
func (w *testEnv) RollOut(ref string) {
	w.t.Helper()
	w.Patch("kube-controller-manager", ref, fmt.Sprintf(`status: {observedGeneration: %s, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`, w.GetField(ref, "metadata.generation")), "status")
}

func (w *testEnv) CompleteJob(job string) {
	w.t.Helper()
	w.Patch("kube-controller-manager", job, w.readFile(filepath.Join(sandbox.FindProjectRoot(), "examples", "job-succeeded.yaml")), "status")
}

func (w *testEnv) FailJob(job string) {
	w.t.Helper()
	w.Patch("kube-controller-manager", job, `status: {failed: 1, startTime: "2027-01-01T00:00:00Z",
  conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True"}]}`, "status")
}

const jobImage = "spec.template.spec.containers[name=job].image"

func migration(tag, spec string) string {
	return manifest("batch/v1", "Job", "migrate", "annotations: {trueup.dev/wave: '-1', trueup.dev/replace: 'true'}",
		fmt.Sprintf("spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: 'web:%s'}]}}, %s}", tag, spec))
}

func TestDependentWaitsForHealthAtTheSameRevision(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, `syncs: [{path: infra, namespace: $NS}, {path: 'apps/*', namespace: $NS, dependsOn: [infra]},
  {path: last, namespace: $NS, dependsOn: ['apps/*']}, {path: free, namespace: $NS}]`)
	at := func(version string) files {
		return files{
			"infra/web.yaml": deployment("image: 'web:"+version+"'", ""), "infra/crd.yaml": gadgetCRD, "apps/a/g.yaml": gadget("g", "size: "+version),
			"last/c.yaml": configMap("last", "k: v"+version), "free/c.yaml": configMap("free", "k: v"+version),
		}
	}
	w.Push(merged(at("1"), numbered("apps/a", "c", 1)))
	w.Start()
	w.WaitForStatus("apps-a", inventory.Progressing, "the sync infra, which is Unready")
	w.ExpectField("configmap/free", "data.k", "v1")
	w.ExpectField("configmap/last", "data.k", absent)
	w.RollOut("deployment/web")
	w.WaitForField("configmap/last", "data.k", "v1")
	w.ExpectField("gadget/g", "spec.size", "1")
	w.ExpectAllSynced()
	w.ExpectWrites(w.Restart)

	w.Push(merged(at("2"), removed(numbered("apps/a", "c", 1))))
	w.WaitForStatus("apps-a", inventory.Progressing, "the sync infra")
	w.Patch("kubectl-edit", "gadget/g", "spec: {size: 9}")
	w.WaitForField("gadget/g", "spec.size", "1")
	w.ExpectObjects("configmap/c-0")
	w.ExpectCommandOutput(1, "sync --wait --timeout 1s", "infra")

	w.Push(at("3"))
	w.ExpectField("deployment/web", image, "web:3")
	w.ExpectField("configmap/last", "data.k", "v1")
	w.RollOut("deployment/web")
	w.WaitForField("configmap/last", "data.k", "v3")
	w.WaitForDeletion("configmap/c-0")
	w.ExpectEventCount(0, "SyncFailed")
}

func TestDeletionAloneWaitsToo(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "syncs: [{path: infra, namespace: $NS}, {path: app, namespace: $NS, dependsOn: [infra]}]", merged(numbered("infra", "i", 1), numbered("app", "c", 3)))
	w.Push(files{"infra/web.yaml": deployment("image: web", ""), "app/c-0.yaml": gone})
	w.WaitForStatus("app", inventory.Progressing, "the sync infra")
	w.ExpectObjects("configmap/c-0")
	w.RollOut("deployment/web")
	w.WaitForDeletion("configmap/c-0")

	w.Push(files{"app/job.yaml": migration("1", ""), "app/c-1.yaml": gone})
	w.WaitForStatus("app", inventory.Progressing, "migrate, of an earlier wave")
	w.ExpectObjects("configmap/c-1")
	w.CompleteJob("job/migrate")
	w.WaitForDeletion("configmap/c-1")
}

func TestFailedJobThatExpiresStillBlocks(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: db, namespace: $NS}, {path: app, namespace: $NS, dependsOn: [db]}]")
	w.Push(merged(web("1"), files{"db/job.yaml": strings.Replace(migration("1", "ttlSecondsAfterFinished: 1"), "trueup.dev/wave: '-1', ", "", 1)}))
	w.Start()
	w.FailJob("job/migrate")
	w.WaitForStatus("db", inventory.Degraded)
	w.RunKubectl("delete", "job", "migrate")
	w.WaitForStatus("db", inventory.Degraded, "was not seen to succeed")
	w.Restart()
	w.ExpectField("deployment/web", image, absent)
}

func TestUnhealthyTooLongIsDegradedUntilItRecovers(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: app, namespace: $NS, timeout: 1s}]")
	w.Push(files{"app/web.yaml": deployment("image: web", "")})
	w.Start()
	const reason = "Deployment.apps $NS/web is not healthy after 1s"
	w.WaitForEvent("SyncFailed", reason)
	w.WaitForMetric(1, "trueup_sync_status", "status=Degraded", "reason="+reason)
	w.ExpectCommandOutput(0, "status", "Degraded", "Replicas: 0/1")
	if requests := w.RecordRequests(w.WaitForPolls); len(requests) > 0 {
		t.Errorf("health is polled: %v", requests)
	}
	w.ExpectWrites(w.Restart)
	w.RollOut("deployment/web")
	w.ExpectAllSynced()
	w.WaitForMetric(1, "trueup_sync_health", "health=Healthy")
}

func TestMigrationRunsOncePerChangeAndBlocksTheRollout(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, controlled, oneSync)
	// No controller takes such a Job, but the garbage collector is there for its deletion.
	release := func(tag string) files {
		return merged(web(tag), files{"app/job.yaml": migration(tag, "managedBy: example.com/test")})
	}
	w.Push(release("1"))
	w.Start()
	w.WaitForStatus("app", inventory.Progressing, "Job.batch $NS/migrate, of an earlier wave")
	w.ExpectField("deployment/web", image, absent)
	w.CompleteJob("job/migrate")
	w.WaitForField("deployment/web", image, "web:1")
	first := w.GetUID("job/migrate")
	w.Push(numbered("app", "c", 1))
	w.Restart()
	w.ExpectField("job/migrate", "metadata.uid", first)

	w.Save(release("2"))
	w.ExpectCommandOutput(1, "diff "+w.remote.Work, "replace Job.batch $NS/migrate", "update Deployment.apps $NS/web")
	w.Push(nil)
	w.WaitForField("job/migrate", jobImage, "web:2")
	w.FailJob("job/migrate")
	w.WaitForStatus("app", inventory.Degraded, "Job.batch $NS/migrate has failed")
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForField("deployment/web", image, "web:1")

	w.Push(release("3"))
	w.WaitForField("job/migrate", jobImage, "web:3")
	w.ExpectField("deployment/web", image, "web:1")
	w.CompleteJob("job/migrate")
	w.WaitForField("deployment/web", image, "web:3")
	w.ExpectEventCount(1, "DriftOverwritten")
}

func TestCrashInTheMiddleOfAWave(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	late := files{"app/late.yaml": manifest("v1", "ConfigMap", "late", "annotations: {argocd.argoproj.io/sync-wave: '5'}", "data: {k: v}")}
	w.Push(merged(late, files{"app/job.yaml": migration("1", "ttlSecondsAfterFinished: 60"), "app/web.yaml": deployment("image: web", "")}))
	w.Start()
	job := w.GetUID("job/migrate")
	w.agent.Stop(syscall.SIGKILL)
	w.Start()
	w.ExpectField("deployment/web", image, absent)

	w.agent.Stop(syscall.SIGKILL)
	w.CompleteJob("job/migrate")
	w.Start()
	w.WaitForStatus("app", inventory.Progressing, "Deployment.apps $NS/web, of an earlier wave")
	w.ExpectField("job/migrate", "metadata.uid", job)
	w.ExpectField("configmap/late", "data.k", absent)

	w.agent.Stop(syscall.SIGKILL)
	w.RunKubectl("delete", "job", "migrate")
	w.RollOut("deployment/web")
	w.Start()
	w.ExpectAllSynced()
	w.ExpectField("configmap/late", "data.k", "v")
	w.ExpectField("job/migrate", jobImage, absent)
	w.ExpectNoDrift()
}

func TestReplaceNeedsAValidSuccessorAndNeverTakesAVolume(t *testing.T) {
	t.Parallel()
	const replace = "annotations: {trueup.dev/replace: 'true'}"
	frozen := func(rest string) files {
		return files{"app/c.yaml": manifest("v1", "ConfigMap", "c", replace, "immutable: true, "+rest)}
	}
	w := newDeployedEnv(t, plain, oneSync, merged(frozen("data: {k: one}"), files{"app/claim.yaml": claim("data", replace)}))
	volume, first := w.GetUID("persistentvolumeclaim/data"), w.GetUID("configmap/c")
	w.Push(frozen("data: {'not a key': two}"))
	w.WaitForStatus("app", inventory.Failed, "not a key")
	w.ExpectField("configmap/c", "metadata.uid", first)

	w.Push(merged(frozen("data: {k: two}"), files{"app/claim.yaml": strings.Replace(claim("data", replace), "ReadWriteOnce", "ReadWriteMany", 1)}))
	w.WaitForField("configmap/c", "data.k", "two")
	w.WaitForStatus("app", inventory.Failed, "PersistentVolumeClaim $NS/data", "never replaces")
	w.ExpectField("persistentvolumeclaim/data", "metadata.uid", volume)
	w.ExpectObjects("persistentvolumeclaim/data")
	w.ExpectNoDrift()
}

func TestExampleRepository(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, private(false), "")
	require(t, os.CopyFS(w.remote.Work, os.DirFS(filepath.Join(sandbox.FindProjectRoot(), "examples"))))
	config := filepath.Join(w.remote.Work, "trueup.yaml")
	w.ExpectCommandOutput(0, "check --config "+config+" "+w.remote.Work)
	var err error
	w.agent, err = sandbox.Start(filepath.Join(w.dir, "trueup.log"), agentEnv, binary, "run", "--config", config, "--kubeconfig", w.kubeconfig,
		"--agent-name", w.name, "--agent-namespace", w.ns, "--listen", "127.0.0.1:0", "--cache-dir", w.CacheDir())
	require(t, err)

	w.WaitForField("deployment/staging/blog", app+".env[name=URL].value", "https://blog.staging.example.com")
	expectText(t, w.RunKubectl("get", "limitrange", "limits", "-n", "production", "-o", "yaml"), "512Mi")
	for _, place := range []string{"staging", "production"} {
		w.WaitForStatus("apps-shop-"+place, inventory.Progressing, "migrate")
		w.RunKubectl("patch", "job", "migrate", "-n", place, "--subresource", "status", "--type", "merge", "--patch-file", filepath.Join(w.remote.Work, "job-succeeded.yaml"))
	}
	w.ExpectAllSynced()
	w.ExpectField("secret/production/payments", "data.API_KEY", encoded("not-a-real-key"))

	const overlay = "apps/shop/staging/kustomization.yaml"
	content, err := fs.ReadFile(os.DirFS(w.remote.Work), overlay)
	require(t, err)
	w.Save(files{overlay: strings.Replace(string(content), "1.1", "1.2", 1)})
	w.WaitForField("job/staging/migrate", "spec.template.spec.containers[name=migrate].image", "shop:1.2")
	w.ExpectField("deployment/staging/shop", image, "shop:1.1")
	w.CompleteJob("job/staging/migrate")
	w.WaitForField("deployment/staging/shop", image, "shop:1.2")

	for _, place := range []string{"production", "staging"} {
		w.RunKubectl("set", "image", "deployment/blog", "-n", place, "app=blog:hotfix")
	}
	w.WaitForEvent("DriftPreserved", "blog:1.0 to blog:hotfix")
	w.WaitForEvent("DriftOverwritten", "blog:1.1 to blog:hotfix")
}
