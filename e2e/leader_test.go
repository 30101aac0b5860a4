package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// twoReplicas returns a leader that preserves a hand edit, and its standby.
func twoReplicas(t *testing.T, values string) (leader, standby *testEnv) {
	t.Helper()
	leader = newTestEnv(t, plain, "")
	leader.Push(web("1"))
	leader.Create(secret("hook", "token: s3cret"))
	leader.InstallRelease(oneSync + "replicas: 2\n" + values)
	leader.RunPod()
	leader.WaitForSettled()
	leader.RunKubectl("set", "env", "deploy/web", "DEBUG=1")
	leader.WaitForMetric(1, "trueup_drift_fields")

	standby = leader.NewReplica()
	standby.RunPod()
	standby.expectStandby()
	return leader, standby
}

func (w *testEnv) expectStandby() {
	w.t.Helper()
	w.WaitForMetric(0, "trueup_leader")
	_, metrics := w.Fetch("/metrics")
	if stale := regexp.MustCompile(`(?m)^trueup_(drift|sync_status|source|prune|managed).*`).FindString(metrics); stale != "" {
		w.t.Errorf("a standby exports %s", stale)
	}
	for _, path := range []string{"/readyz", "/healthz"} {
		if code, body := w.Fetch(path); code != http.StatusOK {
			w.t.Errorf("%s of a standby: %d %s", path, code, body)
		}
	}
}

// expectOnlyLeadersWrote goes through the audit log, which tells replicas apart by their tokens.
func (w *testEnv) expectOnlyLeadersWrote() {
	w.t.Helper()
	requests, err := w.cluster.Audit.ListRequests(w.name)
	require(w.t, err)
	holder, writers := "", map[string]bool{}
	for _, r := range requests {
		switch replica := fmt.Sprint(r.User.Extra["authentication.kubernetes.io/credential-id"]); {
		case !r.IsWrite() || r.ObjectRef.Resource == "events" || r.ObjectRef.Name == w.name+".key":
		case r.ObjectRef.Resource != "leases" && replica != holder:
			w.t.Errorf("%s %s came from a replica that did not hold the Lease", r.Verb, r.RequestURI)
		case r.ObjectRef.Resource != "leases":
			writers[replica] = true
		case r.ResponseStatus.Code < http.StatusMultipleChoices:
			holder = replica
		}
	}
	if len(writers) != 2 {
		w.t.Errorf("%d replicas wrote, want first one and then the other", len(writers))
	}
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"stopped": syscall.SIGTERM, "killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, standby := twoReplicas(t, "")
			began := time.Now()
			leader.agent.Signal(signal)
			standby.PushOnly(web("2"))
			standby.WaitForField("deployment/web", image, "web:2")
			t.Logf("the standby had deployed a push %s after the leader was %s", time.Since(began).Round(100*time.Millisecond), name)
			standby.WaitForMetric(1, "trueup_leader")
			standby.WaitForMetric(1, "trueup_drift_fields")

			if signal == syscall.SIGSTOP {
				// It wakes up to an image that is not the one it last saw in Git.
				leader.agent.Signal(syscall.SIGCONT)
				leader.WaitForLog("the Lease is lost")
				leader.expectStandby()
			}
			standby.WaitForPolls()
			standby.ExpectField("deployment/web", image, "web:2")
			standby.ExpectEventCount(1, "Drift")
			standby.expectOnlyLeadersWrote()
		})
	}
}

func TestLeaseIsReleasedOnSIGTERMAndBarsASecondAgent(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"leaderElection: true", web("1"))
	if out, code := w.RunOnce(); code != 1 || !strings.Contains(out, "is already running in this cluster") {
		t.Errorf("a run beside the leader exited with %d: %s", code, out)
	}
	w.Stop()
	w.ExpectField("lease/$NS.leader", "spec.holderIdentity", "")
	if out, code := w.RunOnce(); code != 0 {
		t.Errorf("a run after the leader exited with %d: %s", code, out)
	}
}

func TestLeaderThatCannotRenewStopsWritingAndComesBack(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"leaderElection: true")
	proxy := w.StartProxy()
	w.Deploy(web("1"))
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/leases") {
			http.Error(rw, "down", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.WaitForLog("the Lease is lost")
	w.expectStandby()
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForLog("cannot use the Lease")
	w.ExpectField("deployment/web", image, "web:hot")

	proxy.Intercept(nil)
	w.WaitForEvent("DriftOverwritten", "web:hot")
	w.WaitForMetric(1, "trueup_leader")
}

func TestLeaderThatWasCutOffLeavesTheNewLeadersLease(t *testing.T) {
	t.Parallel()
	old := newTestEnv(t, plain, oneSync+"leaderElection: true\nlogLevel: debug")
	standby := old.NewReplica()
	proxy := old.StartProxy()
	old.Deploy(web("1"))
	standby.revision = old.revision
	standby.Launch()
	standby.WaitForLog("fetched on standby", old.revision)

	// The standby's cache must do without Git too.
	old.remote.Intercept(gitDown)
	healed := make(chan struct{})
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/leases") {
			select {
			case <-healed:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(rw, r)
	})
	standby.WaitForMetric(1, "trueup_leader")
	holder := standby.GetField("lease/$NS.leader", "spec.holderIdentity")
	close(healed)
	old.WaitUntil("the old leader to stand by again", func() bool { return strings.Count(old.ReadLog(), `msg="standing by"`) == 2 })
	standby.ExpectField("lease/$NS.leader", "spec.holderIdentity", holder)
	standby.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	standby.WaitForLog("DriftOverwritten", "web:hot")
}

func TestObjectOfASourceThatIsDownOutlivesARestart(t *testing.T) {
	t.Parallel()
	other := newTestEnv(t, plain, "")
	w := newTestEnv(t, plain, "syncs: [{source: main, path: app, namespace: $NS}, {source: other, path: more, namespace: $NS}]")
	w.otherSource = fmt.Sprintf("{name: other, url: %q, interval: 200ms}", other.remote.URL)
	other.Push(files{"more/keep.yaml": configMap("keep", "")})
	w.Deploy(merged(web("1"), files{"app/m.yaml": configMap("m", "k: v")}))
	uid := w.GetUID("configmap/m")
	other.Push(files{"more/m.yaml": configMap("m", "k: v")})
	w.WaitUntil("the agent to note both syncs", func() bool {
		return strings.Contains(w.GetField("configmap/$NS.inventory.app", inventoryText), "sharers")
	})

	w.Stop()
	w.WipeCache()
	other.remote.Intercept(gitDown)
	w.Push(files{"app/m.yaml": gone})
	w.Launch()
	w.WaitForEvent("PruneHeld", "ConfigMap $NS/m", "a sync that does not render (more)")
	other.remote.Intercept(nil)
	w.WaitForField("configmap/m", `metadata.labels["trueup.dev/sync"]`, "more")
	w.ExpectAllSynced()
	w.ExpectField("configmap/m", "metadata.uid", uid)
}

var webhookLine = regexp.MustCompile(`webhook=(\S+)`)

func (w *testEnv) CallWebhook() {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodPost, "http://"+webhookLine.FindStringSubmatch(w.ReadLog())[1]+"/webhook", nil)
	require(w.t, err)
	request.Header.Set("Authorization", "Bearer s3cret")
	response, err := http.DefaultClient.Do(request)
	require(w.t, err)
	require(w.t, response.Body.Close())
	if response.StatusCode != http.StatusAccepted {
		w.t.Fatalf("the call got %s", response.Status)
	}
}

func TestWebhookToEitherReplicaDeploys(t *testing.T) {
	t.Parallel()
	leader, standby := twoReplicas(t, "webhook: {secret: hook}")
	leader.interval = "1h"
	leader.InstallRelease(oneSync + "replicas: 2\nwebhook: {secret: hook}")
	leader.WaitForReload(leader.RefreshVolumes)
	leader.WaitForMetric(3600, "trueup_source_interval_seconds")
	leader.WaitForSettled()
	for i, w := range []*testEnv{leader, standby} {
		tag := fmt.Sprint(i + 2)
		w.PushOnly(web(tag))
		w.CallWebhook()
		w.WaitForField("deployment/web", image, "web:"+tag)
	}
}
