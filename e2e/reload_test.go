package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

func TestChangedRulesJudgeStandingDriftAgain(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+preserveImages, merged(web("1"), numbered("app", "c", 3)))
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForEvent("DriftPreserved", "web:hot")
	w.ExpectWrites(func() {
		w.Reload(oneSync)
		w.WaitForEvent("DriftOverwritten", "web:hot")
	}, "patch deployments/web")
	w.WaitForMetric(1, "trueup_sync_duration_seconds_count", "stage=render")
}

func TestSyncsComeAndGoWithNoRestart(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(web("1"), files{"more/c.yaml": configMap("c", "k: v")}))
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForMetric(1, "trueup_drift_total", "action=overwrite")

	w.ExpectWrites(func() {
		w.Reload("syncs: [{path: app, namespace: $NS}, {path: more, namespace: $NS}]")
		w.WaitForStatus("more", inventory.Synced)
	}, "patch configmaps/c")
	w.WaitForMetric(1, "trueup_drift_total", "action=overwrite")

	w.Reload("syncs: [{path: more, namespace: $NS}]")
	w.WaitForMetric(-1, "trueup_sync_status", "sync=app")
	w.Push(files{"app": gone, "more/c.yaml": configMap("c", "k: w")})
	w.WaitForField("configmap/c", "data.k", "w")
	w.ExpectObjects("deployment/web")
}

func TestInvalidFileLeavesTheLastGoodOneInForce(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+preserveImages, web("1"))
	file := filepath.Join(w.dir, "trueup.yaml")
	good, err := os.ReadFile(file)
	require(t, err)
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")

	for mismatch, content := range map[string]string{
		`the nearest valid one is "onUpdate"`:     strings.Replace(string(good), "onUpdate", "onUpdat", 1),
		"there is no repository to follow":        "",
		"name has changed, which takes a restart": strings.Replace(string(good), "name: "+w.ns, "name: other", 1),
		"no such file or directory":               gone,
	} {
		require(t, os.Remove(file))
		if content != gone {
			writeFiles(t, w.dir, files{"trueup.yaml": content})
		}
		w.WaitForEvent("ConfigRejected", mismatch, "The last good configuration stays in force")
		w.WaitForMetric(0, "trueup_config_valid")
		w.Push(files{"app/c.yaml": configMap("c", "k: '"+mismatch+"'")})
		w.ExpectField("configmap/c", "data.k", mismatch)
		w.ExpectField("deployment/web", image, "web:hot")

		// As an editor saves it.
		writeFiles(t, w.dir, files{"new.yaml": string(good)})
		require(t, os.Rename(filepath.Join(w.dir, "new.yaml"), file))
		w.WaitForMetric(1, "trueup_config_valid")
	}
}
