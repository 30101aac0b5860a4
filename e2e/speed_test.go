package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// These tests count what bench/ times.

func TestRequestsAndRendersStayWithinTheirBudgets(t *testing.T) {
	t.Parallel()
	const apps, objects = 12, 24
	app := func(i int, value string) files {
		return files{
			fmt.Sprintf("apps/%d/kustomization.yaml", i): fmt.Sprintf("{namePrefix: a%d-, resources: [web.yaml], configMapGenerator: [{name: env}]}", i),
			fmt.Sprintf("apps/%d/web.yaml", i):           deployment("image: web, envFrom: [{configMapRef: {name: env}}], args: ["+value+"]", ""),
		}
	}
	for path, syncs := range map[string]int{"apps/*": apps, "all": 1} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, "syncs: [{path: '"+path+"', namespace: $NS}]")
			tree := files{"all/kustomization.yaml": "resources:\n"}
			for i := range apps {
				tree = merged(tree, app(i, "one"))
				tree["all/kustomization.yaml"] += fmt.Sprintf("- ../apps/%d\n", i)
			}
			w.Push(tree)
			if first := w.RecordRequests(w.Start); len(first) > objects+3*syncs+60 {
				t.Errorf("the first sync took %d requests", len(first))
			}
			if commit := w.RecordRequests(func() { w.Push(app(3, "two")) }); len(commit) > 6 || len(w.filterObjectRequests(commit)) != 1 {
				t.Errorf("a commit to one app took %v", commit)
			}
			w.Push(files{"README.md": "No sync reads this."})
			w.WaitForMetric(float64(syncs+1), "trueup_sync_duration_seconds_count", "stage=render")
			if restart := w.RecordRequests(w.Restart); len(restart) > 35 || len(writes(restart)) > 0 {
				t.Errorf("a restart took %v", restart)
			}
		})
	}
}

func TestCommitDoesNotWaitForAnotherSyncsRender(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]")
	w.source = "timeout: 1h"
	asked, answer := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	ask := sync.OnceFunc(func() { close(asked) })
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		ask()
		<-answer
		fmt.Fprint(rw, configMap("remote", "k: v"))
	}))
	t.Cleanup(server.Close)
	t.Cleanup(release)
	w.Deploy(merged(numbered("apps/small", "c", 3), numbered("apps/brief", "b", 1)))
	moved := w.GetUID("configmap/c-0")

	w.PushOnly(files{"apps/small/c-0.yaml": gone, "apps/slow/c.yaml": configMap("c-0", "k: v"), "apps/slow/kustomization.yaml": "resources: [c.yaml, '" + server.URL + "/r.yaml']"})
	<-asked
	w.PushOnly(files{"apps/small/c-1.yaml": configMap("c-1", "k: second"), "apps/brief": gone})
	w.WaitForField("configmap/c-1", "data.k", "second")
	w.PushOnly(files{"apps/small/c-1.yaml": configMap("c-1", "k: third"), "apps/small/c-2.yaml": gone, "apps/slow/c.yaml": configMap("c-0", "k: third")})
	w.WaitForField("configmap/c-1", "data.k", "third")
	w.ExpectObjects("configmap/c-0", "configmap/c-2", "configmap/b-0")

	release()
	w.WaitForRevision()
	w.WaitForStatus("apps-slow", inventory.Synced)
	w.ExpectField("configmap/c-0", "data.k", "third")
	w.ExpectField("configmap/c-0", "metadata.uid", moved)
	w.WaitForDeletion("configmap/c-2", "configmap/b-0")
}
