package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// CollectOutputs returns all that the agent has put anywhere, by the place.
func (w *testEnv) CollectOutputs() map[string]string {
	w.t.Helper()
	_, metrics := w.Fetch("/metrics")
	everything := map[string]string{
		"log": w.ReadLog(), "events": strings.Join(w.ListEvents(), "\n"), "metrics": metrics,
		"state": w.RunKubectl("get", "configmaps", "-l", "trueup.dev/state-of", "-o", "yaml"),
	}
	for name, inv := range w.ListInventories() {
		entries, err := json.Marshal(inv.ListSorted())
		require(w.t, err)
		everything["inventory "+name] = string(entries)
	}
	return everything
}

func TestSecretCanariesAppearInNoOutput(t *testing.T) {
	t.Parallel()
	// The canaries all begin alike, so one search finds any of them, in base64 too.
	const canary = "CANARYCANARY"
	encoded := base64.StdEncoding.EncodeToString([]byte(canary))
	w := newTestEnv(t, plain, "logLevel: debug\nsyncs: [{path: 'apps/*', namespace: $NS}]\nrules: [{names: [kept], onUpdate: preserve}, {names: [adopted], onCreate: overwrite}]")
	w.remote.URL = strings.Replace(w.remote.URL, "://", "://bot:"+canary+"url@", 1)
	w.StartAdmissionWebhook("secrets", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		var echo struct{ Data map[string][]byte }
		_ = json.Unmarshal(request.Object.Raw, &echo)
		message := fmt.Sprintf("weak password %s (%s) in %s", echo.Data["pw"], base64.StdEncoding.EncodeToString(echo.Data["pw"]), request.Object.Raw)
		return admissionv1.AdmissionResponse{Allowed: request.Name != "denied", Warnings: []string{"saw " + string(echo.Data["pw"])}, Result: &metav1.Status{Message: message}}
	})
	w.RunKubectlWithInput(documents(secret("adopted", "pw: "+canary+"old"), secret("conflict", "pw: "+canary+"old")), "apply", "-f", "-")

	generator := func(rest string) string { return "secretGenerator: [{name: generated, " + rest + "}]" }
	many, _ := bulk(t, 400, 200)
	w.Push(files{
		"apps/good/all.yaml": documents(secret("edited", "pw: "+canary+"git"), secret("kept", "pw: "+canary+"git"), secret("adopted", "pw: "+canary+"git"),
			secret("conflict", "pw: "+canary+"git"), deployment("image: web, env: [{name: PW, value: "+canary+"env}]", ""),
			many["app/000.yaml"], many["app/001.yaml"], many["app/002.yaml"], many["app/003.yaml"]),
		"apps/generated/kustomization.yaml": generator("literals: [pw=" + canary + "literal], files: [key], envs: [vars]"),
		"apps/generated/key":                canary + "file", "apps/generated/vars": "PW=" + canary + "vars",
		"apps/bad-literal/kustomization.yaml": generator("literals: [" + canary + "bad, pw=" + canary + "too]"),
		"apps/bad-yaml/s.yaml":                secret("s", "pw: *"+canary),
		"apps/bad-key/s.yaml":                 secret("s", "pw: "+canary+", 1234: x"),
		"apps/denied/s.yaml":                  secret("denied", "pw: "+canary+"denied"),
		"apps/wrong-type/s.yaml":              manifest("v1", "Secret", "typed", "", "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "+canary+"}"),
		"apps/wrong-shape/s.yaml":             manifest("v1", "Secret", "shaped", "", "immutable: {pw: "+canary+"}, type: ["+canary+"]"),
		"apps/invalid/d.yaml":                 strings.Replace(deployment("image: web, env: [{name: A, value: {pw: "+canary+"}}]", ""), `"web"`, "invalid", 1),
		"apps/job/job.yaml":                   strings.Replace(job("", ""), "image: web", "image: web, args: ["+canary+"1]", 1),
	})
	w.Start()
	w.WaitForMetric(7, "trueup_sync_status", "status=Failed")
	w.ExpectField("secret/adopted", "metadata.annotations", absent)

	w.Push(files{"apps/job/job.yaml": strings.Replace(job("", ""), "image: web", "image: web, args: ["+canary+"2]", 1)})
	w.WaitForEvent("SyncFailed", "spec.template is immutable")
	w.RunKubectlWithInput(secret("edited", "pw: "+canary+"hand, more: "+canary+"more"), "apply", "-f", "-")
	w.Patch("kubectl-edit", "secret/kept", "stringData: {pw: "+canary+"hand}")
	w.RunKubectl("set", "env", "deploy/web", "PW="+canary+"hand", "NEW="+canary+"new")
	w.WaitForEvent("DriftOverwritten Secret/edited")
	w.WaitForEvent("DriftPreserved Secret/kept")
	w.WaitForEvent("DriftPreserved Deployment/web")
	w.WaitForEvent("SyncFailed", "weak password ***")
	for _, status := range []int{http.StatusUnauthorized, http.StatusBadGateway, http.StatusOK} {
		w.remote.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, password, _ := r.BasicAuth()
			http.Error(rw, "bad password "+password+" in "+r.Header.Get("Authorization"), status)
		})
		w.WaitForPolls()
	}
	w.ExpectEventCount(3, "SyncFailed ConfigMap/$NS.source.main", "http://***@127.0.0.1")

	// An unkeyed digest would let a reader test guesses.
	guess := sha256.Sum256([]byte(`"` + base64.StdEncoding.EncodeToString([]byte(canary+"git")) + `"`))
	for place, text := range w.CollectOutputs() {
		for _, form := range []string{"CANARY", encoded[:12], base64.RawURLEncoding.EncodeToString(guess[:6])} {
			if at := strings.Index(text, form); at >= 0 {
				t.Errorf("%s leaks: %s", place, text[max(at-200, 0):min(at+50, len(text))])
			}
		}
	}
	require(t, filepath.WalkDir(w.CacheDir(), func(file string, entry os.DirEntry, err error) error {
		if content, _ := os.ReadFile(file); !entry.IsDir() && strings.Contains(file+string(content), canary+"url") {
			t.Errorf("%s holds the URL's password", file)
		}
		return err
	}))
}

func TestTextFromOutsideStaysText(t *testing.T) {
	t.Parallel()
	const forged = "x\x1b[2J\u202e\rtime=now level=ERROR msg=forged"
	w := newDeployedEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]", files{
		"apps/good/all.yaml":  documents(gadgetCRD, gadget("g", "config: {a: b}")),
		"apps/good/role.yaml": manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS"+forged+"\n"+forged, "", ""),
	})
	w.Patch(`quote" level=ERROR msg=forged`, "gadget/g", fmt.Sprintf("spec: {config: {%q: 1}}", forged+"\n"+forged))
	w.WaitForEvent("DriftPreserved")
	require(t, os.Remove(filepath.Join(w.remote.Work, "apps/good/role.yaml")))
	require(t, os.Remove(filepath.Join(w.remote.Work, "apps/good/all.yaml")))
	var err error
	w.revision, err = w.remote.Push(forged, files{"apps/good/README.md": "", "apps/" + forged + "\n/m\n" + forged + ".yaml": "{"})
	require(t, err)
	w.WaitForRevision()
	w.WaitForEvent("SyncFailed")
	w.WaitForEvent("PruneHeld")

	places := w.CollectOutputs()
	places["approve"], _ = w.RunTrueup("approve", "apps-good", "--dry-run")
	for _, place := range []string{"log", "events", "metrics", "approve"} {
		for line := range strings.SplitSeq(places[place], "\n") {
			if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) || strings.HasPrefix(line, "x") {
				t.Errorf("%s has the line %q", place, line)
			}
		}
	}
}

func TestPastALimitOneSyncFailsAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: 'apps/*', namespace: $NS}]\nlimits: {fileSize: 4Ki, objects: 5, repositorySize: 64Ki}")
	require(t, os.MkdirAll(filepath.Join(w.remote.Work, "apps/link"), 0o700))
	require(t, os.Symlink("../../../deploy.git/config", filepath.Join(w.remote.Work, "apps/link/m.yaml")))
	w.Push(merged(numbered("apps/many", "m", 6), numbered("apps/good", "g", 1), files{
		"apps/large/c.yaml":    configMap("large", "k: "+strings.Repeat("x", 5000)),
		"apps/circular/c.yaml": configMap("circular", "k: &a [*a]"),
	}))
	w.Start()
	for sync, says := range map[string]string{
		"many": "raise limits.objects", "large": "raise limits.fileSize", "circular": "c.yaml:1: an alias refers", "link": "leads outside the repository",
	} {
		w.WaitForStatus("apps-"+sync, inventory.Failed, says)
	}
	w.ExpectObjects("configmap/g-0")

	noise, _ := bulk(t, 1000, 240)
	w.PushOnly(noise)
	w.WaitForEvent("SyncFailed", "raise limits.repositorySize")
	fetches := w.remote.Fetches.Load()
	w.WaitForPolls()
	if w.remote.Fetches.Load() != fetches {
		t.Error("the commit that is too large is fetched again and again")
	}
	w.Push(merged(removed(noise), numbered("apps/good", "g", 2)))
	w.ExpectObjects("configmap/g-1")
}
