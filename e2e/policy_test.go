package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// subject is an object with a declared field, one that Git changes later, and room for an addition.
type subject struct {
	kind, resource string
	manifest       func(name, keys string) string
	// at is where its keys are, as a path and as a patch.
	at, patch string
}

var subjects = []subject{
	{"configmap", "configmap", configMap, "data", "data: {%s}"},
	{"gadget", "gadget.$NS.example.com", func(name, keys string) string { return gadget(name, "config: {"+keys+"}") }, "spec.config", "spec: {config: {%s}}"},
}

// difference is what a situation does to the key that it is about.
type difference struct {
	situation, key, gits string
	// deed and undone are the event's words; change and by, the metric's labels.
	deed, undone, change, by string
}

func TestEverySituationWithEveryAction(t *testing.T) {
	t.Parallel()
	for _, s := range subjects {
		for _, d := range []difference{
			{"onCreate", "a", "git", "installer had set another value before adoption", "overwritten", "changed", "controller"},
			{"onUpdate", "a", "git", "kubectl-patch changed it", "overwritten", "changed", "hand"},
			{"onAdded", "extra", absent, "kubectl-patch added it", "removed", "added", "hand"},
		} {
			t.Run(s.kind+"/"+d.situation, func(t *testing.T) {
				t.Parallel()
				tryEveryAction(t, s, d)
			})
		}
	}
}

// tryEveryAction makes the same difference in four objects, each named after the action of its rule.
func tryEveryAction(t *testing.T, s subject, d difference) {
	t.Helper()
	actions := []string{"overwrite", "preserve", "fail", "ignore"}
	all := func(later string) files {
		set := files{}
		for _, action := range actions {
			set["app/"+action+".yaml"] = s.manifest(action, "a: git, later: "+later)
		}
		return set
	}
	w := newTestEnv(t, plain, oneSync+"rules:\n")
	w.InstallCRDs(gadgetCRD)
	for _, action := range actions {
		w.config += fmt.Sprintf("- {names: [%s], %s: %[1]s}\n", action, d.situation)
		if d.situation == "onCreate" {
			w.Create(s.manifest(action, "a: theirs, later: one"))
		}
	}
	w.Push(all("one"))
	w.Start()
	for _, action := range actions {
		if d.situation != "onCreate" {
			w.RunKubectl("patch", s.resource, action, "--type", "merge", "-p", fmt.Sprintf(s.patch, d.key+": theirs"))
		}
	}

	path, first := s.at+"."+d.key, w.revision[:7]
	w.WaitForEvent("DriftOverwritten", fmt.Sprintf("/overwrite: %s: %s; %s (rule 1, app/overwrite.yaml at %s)", path, d.deed, d.undone, first))
	w.WaitForEvent("DriftPreserved", fmt.Sprintf("/preserve: %s: %s; kept (rule 2, app/preserve.yaml at %s)", path, d.deed, first))
	w.WaitForEvent("DriftConflict", fmt.Sprintf("/fail: %s: %s; the object is not written until the field ", path, d.deed), "a rule sets "+d.situation, "rule 3")
	for _, action := range actions[:3] {
		w.WaitForMetric(1, "trueup_drift_total", "action="+action)
	}
	for _, action := range actions[1:3] {
		w.WaitForMetric(1, "trueup_drift_fields", "object_name="+action, "object_namespace=$NS", "action="+action, "type="+d.change, "by="+d.by)
	}
	w.WaitForMetric(2, "trueup_drift_fields")
	w.WaitForStatus("app", inventory.Conflict, "/fail")

	w.Restart()
	w.Push(all("two"))
	for action, want := range map[string][2]string{
		"overwrite": {d.gits, "two"}, "preserve": {"theirs", "two"}, "fail": {"theirs", "one"}, "ignore": {"theirs", "two"},
	} {
		w.ExpectField(s.kind+"/"+action, path, want[0])
		w.ExpectField(s.kind+"/"+action, s.at+".later", want[1])
	}
	// An object that is not adopted has no baseline, so Git's own change is one more difference.
	more := map[string]int{"onCreate": 1}[d.situation]
	w.ExpectEventCount(3, "Drift", path)
	w.ExpectEventCount(3+more, "Drift")
	w.WaitForMetric(float64(2+more), "trueup_drift_fields")
}

func TestAdditionToFreeFormFieldStaysUnlessARuleSaysOtherwise(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/all.yaml": documents(gadgetCRD, gadget("g", "config: {a: 1}"))})
	w.RunKubectl("patch", "gadget.$NS.example.com", "g", "--type", "merge", "-p", `{"spec": {"colour": "red", "config": {"extra": 5, "deep": {"er": true}}}}`)
	w.WaitForEvent("DriftPreserved Gadget/g: spec.config.extra: kubectl-patch added it as 5; kept (default onAdded")

	w.Reconfigure(oneSync + "rules: [{kinds: [Gadget.$NS.example.com], fields: [spec.config], onAdded: overwrite}]")
	w.WaitForField("gadget/g", "spec", `{"colour":"red","config":{"a":1}}`)
	w.WaitForEvent("DriftOverwritten Gadget/g: spec.config.extra: kubectl-patch added it as 5; removed (rule 1")
	w.WaitForMetric(1, "trueup_drift_fields")
}

const (
	cniContainer = "spec.template.spec.containers[name=aws-node]"
	cni          = "daemonset/kube-system/aws-node"
	warmTarget   = cniContainer + ".env[name=WARM_ENI_TARGET].value"
)

var envName = regexp.MustCompile(`"name":"([A-Z0-9_]+)"`)

func TestOneConfigurationSuitsAnEmptyAndATunedCluster(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, onCreate string
		running        bool
		// adopted is the tuned variable's value once the agent is in charge.
		adopted string
	}{
		{"empty", "preserve", false, "1"}, {"running", "preserve", true, "5"}, {"overwritten at first", "overwrite", true, "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			addOn := corpus(t, "vpc-cni")["vpc-cni/aws-k8s-cni.yaml"]
			w := newTestEnv(t, private(false), "syncs: [{path: infra/cni}]\nrules: [{paths: [infra/cni/**], onUpdate: preserve, onCreate: "+c.onCreate+"}]")
			setEnv := func(variables ...string) {
				w.RunKubectl(append([]string{"set", "env", "-n", "kube-system", "daemonset/aws-node", "-c", "aws-node"}, variables...)...)
			}
			if c.running {
				w.RunKubectlWithInput(addOn, "apply", "-n", "kube-system", "-f", "-")
				setEnv("WARM_ENI_TARGET=5")
			}
			generation := w.GetField(cni, "metadata.generation")
			w.Deploy(files{"infra/cni/cni.yaml": addOn})
			w.ExpectField(cni, warmTarget, c.adopted)
			switch {
			case !c.running:
				w.ExpectNoDrift()
			case c.onCreate == "preserve":
				w.ExpectField(cni, "metadata.generation", generation)
				w.ExpectEventCount(1, "DriftPreserved", warmTarget, "kubectl-set")
				w.ExpectEventCount(1, "Drift")
				w.WaitForEvent("Adopted DaemonSet/aws-node")
			default:
				w.ExpectEventCount(1, "DriftOverwritten", warmTarget)
				w.ExpectEventCount(1, "Drift")
			}

			setEnv("WARM_PREFIX_TARGET=3", "MINIMUM_IP_TARGET=10")
			w.WaitForEvent("DriftPreserved", "env[name=MINIMUM_IP_TARGET]: kubectl-set added it")
			w.WaitForEvent("DriftPreserved", "env[name=WARM_PREFIX_TARGET].value: kubectl-set changed it")
			env, running := w.GetField(cni, cniContainer+".env"), w.GetField(cni, cniContainer+".image")
			w.Push(files{"infra/cni/cni.yaml": strings.ReplaceAll(addOn, running, "example.com/cni:v99")})
			w.ExpectField(cni, cniContainer+".image", "example.com/cni:v99")
			w.ExpectField(cni, cniContainer+".env", env)
			if len(envName.FindAllString(env, -1)) < 20 {
				t.Errorf("the variables are missing: %s", env)
			}
		})
	}
}

func TestExistingSecretIsLeftAloneUntilSomeoneDecides(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	for _, name := range []string{"matched", "ruled", "deleted"} {
		w.Create(secret(name, "password: theirs"))
	}
	version := w.GetField("secret/ruled", "metadata.resourceVersion")
	w.Push(files{"app/all.yaml": documents(secret("matched", "password: gits"), secret("ruled", "password: gits"), secret("deleted", "password: gits"))})
	w.Start()
	w.ExpectEventCount(3, "DriftConflict", "data.password: installer had set another value before adoption",
		"not written until the field matches Git or a rule sets onCreate to overwrite or preserve (default onCreate")
	w.ExpectField("secret/ruled", "metadata.resourceVersion", version)

	w.Patch("kubectl-edit", "secret/matched", "stringData: {password: gits}")
	w.WaitForEvent("Adopted Secret/matched")
	w.WaitForEvent("DriftResolved Secret/matched: data.password")
	w.Delete("secret/deleted")
	w.WaitForField("secret/deleted", "data.password", "Z2l0cw==")

	w.Reconfigure(oneSync + "rules: [{kinds: [Secret], onCreate: overwrite}]")
	w.ExpectField("secret/ruled", "data.password", "Z2l0cw==")
	w.WaitForEvent("Adopted Secret/ruled")
	w.WaitForStatus("app", inventory.Synced)
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func hotfixRule(until string) string {
	return oneSync + `rules: [{kinds: [Deployment], fields: ["spec.template.spec.containers[*].image"], managers: ["kubectl*"], onUpdate: preserve, until: ` + until + "}]"
}

func TestHotfixStandsUntilGitChangesIt(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, hotfixRule("git-changes"), web("1"))
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForEvent("DriftPreserved Deployment/web: " + image + ": kubectl-set changed web:1 to web:hot; kept until Git changes it (rule 1, app/web.yaml at " + w.revision[:7] + ")")
	w.Patch("robot", "deployment/web", "metadata: {annotations: {seen: 'yes'}}")

	w.Restart()
	w.Push(files{"app/web.yaml": deployment("image: 'web:1'", "replicas: 3")})
	w.ExpectField("deployment/web", "spec.replicas", "3")
	w.ExpectField("deployment/web", image, "web:hot")

	w.Push(web("2"))
	w.ExpectField("deployment/web", image, "web:2")
	w.WaitForEvent("DriftOverwritten", "set web:hot, where Git has web:2; overwritten, as Git has now changed the field")
	w.ExpectEventCount(1, "DriftPreserved", "image")
	w.ExpectField("deployment/web", "metadata.annotations.seen", "yes")
}

func TestHotfixEndsOnTimeAcrossRestarts(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, hotfixRule("2h"), web("1"))
	w.RunKubectl("set", "image", "deploy/web", "app=web:hot")
	w.WaitForEvent("DriftPreserved", "kept for 2h (rule 1")
	w.Restart()
	w.ExpectField("deployment/web", image, "web:hot")

	// Age the stored record, so that its two hours end in a moment.
	w.Stop()
	ends := time.Now().Add(4 * time.Second)
	aged := regexp.MustCompile(`"since": "[^"]*"`).ReplaceAllString(w.GetField("configmap/$NS.inventory.app", inventoryText),
		fmt.Sprintf(`"since": %q`, ends.Add(-2*time.Hour).UTC().Format(time.RFC3339Nano)))
	w.Patch("clock", "configmap/$NS.inventory.app", fmt.Sprintf("data: {inventory.json: %q}", aged))
	w.Start()
	w.WaitForEvent("DriftOverwritten", "overwritten, as its time is up")
	w.ExpectField("deployment/web", image, "web:1")
	requests := w.filterObjectRequests(w.ListRequests())
	if at := requests[len(requests)-1].StageTimestamp; at.Before(ends) {
		t.Errorf("the hotfix was undone at %s, before its end at %s", at, ends)
	}
}

func TestPreservedValueOutlivesCommitsUntilTheSidesAgree(t *testing.T) {
	t.Parallel()
	cpu := func(amount string) files {
		return files{"app/web.yaml": deployment("image: web, resources: {limits: {cpu: "+amount+"}}", "")}
	}
	const limit = app + ".resources.limits.cpu"
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onUpdate: preserve}]", cpu("0.1"))
	w.RunKubectl("set", "resources", "deploy/web", "--limits", "cpu=500m")
	w.WaitForEvent("DriftPreserved", limit)
	w.Push(cpu("0.2"))
	w.ExpectField("deployment/web", limit, "500m")

	// The server writes Git's 0.5 as 500m, so the two agree.
	generation := w.GetField("deployment/web", "metadata.generation")
	w.Push(cpu("0.5"))
	w.WaitForEvent("DriftResolved Deployment/web: " + limit)
	w.ExpectField("deployment/web", "metadata.generation", generation)
	w.Push(cpu("0.7"))
	w.ExpectField("deployment/web", limit, "700m")

	w.RunKubectl("set", "resources", "deploy/web", "--limits", "cpu=2")
	w.ExpectEventCount(2, "DriftPreserved")
	w.Push(cpu("0.8"))
	w.RunKubectl("set", "resources", "deploy/web", "--limits", "cpu=800m")
	w.ExpectEventCount(2, "DriftResolved")
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func TestPreservedFieldThatGitDropsBecomesAnAddition(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onUpdate: preserve}]", files{"app/c.yaml": configMap("c", "a: git, b: git, c: git")})
	w.Patch("kubectl-edit", "configmap/c", "data: {a: tuned, b: null}")
	w.WaitForEvent("DriftPreserved", "data.b: unknown removed it; left out")
	w.Push(files{"app/c.yaml": configMap("c", "b: new, c: new")})
	w.ExpectField("configmap/c", "data", `{"a":"tuned","c":"new"}`)
	w.WaitForMetric(1, "trueup_drift_fields", "type=added")
	w.WaitForMetric(1, "trueup_drift_fields", "type=removed")
}

func TestGitNewlyDeclaringSomeoneElsesFieldIsAnUpdate(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onAdded: ignore}, {fields: [data.kept], onUpdate: preserve}]", files{"app/c.yaml": configMap("c", "a: git")})
	w.Patch("robot", "configmap/c", "data: {kept: theirs, lost: theirs}")
	w.WaitForPolls()
	w.Push(files{"app/c.yaml": configMap("c", "a: git, kept: git, lost: git")})
	w.ExpectField("configmap/c", "data", `{"a":"git","kept":"theirs","lost":"git"}`)
	w.WaitForEvent("DriftOverwritten", "data.lost: robot changed it")
	w.WaitForEvent("DriftPreserved", "data.kept: robot changed it")
}

func TestSelectorsAndAnnotations(t *testing.T) {
	t.Parallel()
	with := func(name, metadata string) string {
		return manifest("v1", "ConfigMap", name, metadata, "data: {a: git, b: git}")
	}
	w := newDeployedEnv(t, plain, `
syncs: [{path: one, namespace: $NS}, {path: two, namespace: $NS}]
rules:
- {paths: [shared/**], onUpdate: preserve}
- {syncs: [two], onUpdate: preserve}
- {labels: "tier in (web)", onUpdate: preserve}
- {namespaces: [elsewhere], onUpdate: preserve}
- {names: [annotated], onUpdate: overwrite}
- {names: [by-manager], managers: [robot], onUpdate: preserve}`, files{
		"one/kustomization.yaml": "namePrefix: ''\nresources: [all.yaml, ../shared/base.yaml]",
		"shared/base.yaml":       with("by-path", ""),
		"two/c.yaml":             with("by-sync", ""),
		"one/all.yaml": documents(with("by-label", "labels: {tier: web}"), with("by-manager", ""), with("unmatched", ""),
			with("annotated", "annotations: {trueup.dev/preserve: data.a}"), with("whole", "annotations: {trueup.dev/on-update: ignore}")),
	})
	w.Patch("kubectl-annotate", "configmap/unmatched", "metadata: {labels: {tier: web}, annotations: {trueup.dev/on-update: preserve}}")
	kept, undone := `{"a":"edited","b":"edited"}`, `{"a":"git","b":"git"}`
	want := map[string]string{
		"by-path": kept, "by-sync": kept, "by-label": kept, "by-manager": kept, "whole": kept, "unmatched": undone, "annotated": `{"a":"edited","b":"git"}`,
	}
	for name := range want {
		w.Patch("robot", "configmap/"+name, "data: {a: edited, b: edited}")
	}
	w.WaitForEvent("DriftPreserved ConfigMap/by-path", "(rule 1, shared/base.yaml at")
	w.WaitForEvent("DriftPreserved ConfigMap/annotated: data.a", "(annotation trueup.dev/preserve,")
	w.quiet()
	for name, data := range want {
		w.WaitForField("configmap/"+name, "data", data)
	}
	w.Patch("kubectl-edit", "configmap/by-manager", "data: {a: again}")
	w.WaitForField("configmap/by-manager", "data", `{"a":"git","b":"edited"}`)
}

func TestRouteThatAControllerAppendsIsKept(t *testing.T) {
	t.Parallel()
	w := newAppMeshEnv(t)
	w.Deploy(files{"app/router.yaml": router("", route("main", 1000))})
	w.Patch("flagger", "virtualrouter/shop", "spec: {routes: ["+route("main", 1000)+", "+route("canary", 1)+"]}")
	w.WaitForEvent("DriftPreserved", "spec.routes: flagger added entries to it; kept (default onAdded")
	both := w.GetField("virtualrouter/shop", "spec.routes")

	w.Push(files{"app/router.yaml": router("labels: {v: two}", route("main", 1000))})
	w.ExpectField("virtualrouter/shop", "metadata.labels.v", "two")
	w.ExpectField("virtualrouter/shop", "spec.routes", both)

	w.Push(files{"app/router.yaml": router("labels: {v: two}", route("main", 2000))})
	w.WaitForEvent("DriftConflict", "spec.routes", "Git changed a list or map that holds entries added in the cluster")
	w.Restart()
	w.WaitForStatus("app", inventory.Conflict)
	w.ExpectField("virtualrouter/shop", "spec.routes", both)

	w.Patch("flagger", "virtualrouter/shop", "spec: {routes: ["+route("main", 1000)+"]}")
	w.WaitForField("virtualrouter/shop", "spec.routes[name=main].httpRoute.retryPolicy.perRetryTimeout.value", "2000")
	w.WaitForEvent("DriftResolved")

	// A person's addition is an edit like any other.
	w.Patch("kubectl-edit", "virtualrouter/shop", "spec: {routes: ["+route("main", 2000)+", "+route("mine", 1)+"]}")
	w.WaitForEvent("DriftOverwritten", "spec.routes: kubectl-edit changed it")
}

func TestAppendThatRacesACommitIsAConflict(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/crd.yaml": gadgetCRD, "app/g.yaml": gadget("g", "routes: [{name: a}, {name: b}]")})
	w.Stop()
	w.Patch("operator", "gadget/g", "spec: {routes: [{name: a}, {name: b}, {name: extra}]}")
	w.Push(files{"app/g.yaml": gadget("g", "routes: [{name: a}]")})
	w.Start()
	w.WaitForEvent("DriftConflict", "spec.routes")
	w.ExpectField("gadget/g", "spec.routes[name=extra].weight", "1")
}

func TestAdditionToABuiltInAtomicListIsOverwritten(t *testing.T) {
	t.Parallel()
	binding := manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "b", "",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: Group, name: team}]")
	w := newDeployedEnv(t, plain, oneSync, files{"app/all.yaml": documents(binding, deployment("image: web, args: [serve]", ""))})
	w.Patch("operator", "rolebinding/b", "subjects: [{kind: Group, name: team}, {kind: Group, name: others}]")
	w.RunKubectl("patch", "deploy/web", "--type", "json", "-p", `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--debug"}]`)
	w.WaitForField("rolebinding/b", "subjects", `[{"apiGroup":"rbac.authorization.k8s.io","kind":"Group","name":"team"}]`)
	w.WaitForField("deployment/web", app+".args", `["serve"]`)
	w.ExpectEventCount(2, "DriftOverwritten")
}

func TestDriftThatCannotBeOverwrittenIsReported(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onAdded: fail}]", web("1"))
	w.RunKubectl("label", "deploy/web", "x=y")
	w.WaitForEvent("DriftConflict", "metadata.labels.x")
	w.RunKubectl("set", "image", "deploy/web", "app=web:blocked")
	w.WaitForEvent("DriftConflict", "changed web:1 to web:blocked; it stands while the object cannot be written")
	w.WaitForMetric(2, "trueup_drift_fields", "action=fail")
	w.RunKubectl("label", "deploy/web", "x-")
	w.WaitForEvent("DriftOverwritten", "web:blocked")

	w.Push(files{"app/web.yaml": strings.ReplaceAll(web("1")["app/web.yaml"], "app: web", "app: immutable")})
	w.RunKubectl("set", "image", "deploy/web", "app=web:refused")
	w.WaitForEvent("DriftConflict", "web:refused; it stands while")
	w.WaitForStatus("app", inventory.Failed, "immutable")
	w.Push(web("1"))
	w.WaitForField("deployment/web", image, "web:1")
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func TestFortyEditsGiveFortyEvents(t *testing.T) {
	t.Parallel()
	var keys []string
	for i := range 40 {
		keys = append(keys, fmt.Sprintf("k%d: git", i))
	}
	w := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": configMap("c", strings.Join(keys, ", "))})
	for i := range 40 {
		w.Patch("kubectl-edit", "configmap/c", fmt.Sprintf("data: {k%d: edited}", i))
	}
	w.ExpectEventCount(40, "DriftOverwritten")
	w.WaitForMetric(40, "trueup_drift_total", "action=overwrite")
}

func TestFightBacksOff(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": configMap("c", "k: git, other: git")})
	for range 7 {
		w.Patch("stubborn", "configmap/c", "data: {k: theirs}")
		w.WaitForField("configmap/c", "data.k", "git")
	}
	for _, pause := range []string{"5 times in a row; the next overwrite waits 1s", "6 times in a row; the next overwrite waits 2s", "7 times in a row; the next overwrite waits 4s"} {
		w.WaitForEvent("DriftFight ConfigMap/c: data.k: stubborn has changed it " + pause)
	}
	repairs := slices.DeleteFunc(w.filterObjectRequests(w.ListRequests()), func(r sandbox.Request) bool { return !r.IsWrite() })
	if gap := repairs[len(repairs)-1].StageTimestamp.Sub(repairs[len(repairs)-2].StageTimestamp); gap < 2*time.Second {
		t.Errorf("the seventh overwrite came %s after the sixth", gap)
	}

	// The pause is for that field alone, and ends by itself.
	w.Patch("stubborn", "configmap/c", "data: {k: theirs, other: theirs}")
	w.WaitForField("configmap/c", "data", `{"k":"git","other":"git"}`)
	w.ExpectEventCount(1, "DriftOverwritten", "data.other")
}

func TestEditThatRacesACommitIsNeverLostSilently(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"rules: [{fields: [data.kept], onUpdate: preserve}, {fields: [data.extra], onAdded: overwrite}]")
	proxy := w.StartProxy()
	w.Deploy(files{"app/c.yaml": configMap("c", "kept: one, lost: one")})
	// race makes an edit just before the agent's next apply reaches the server.
	race := func(patch string) {
		var raced atomic.Bool
		proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.Header.Get("Content-Type"), "apply") && !r.URL.Query().Has("dryRun") && !raced.Swap(true) {
				w.Patch("racer", "configmap/c", patch)
			}
			next.ServeHTTP(rw, r)
		})
	}
	race("data: {kept: raced, lost: raced}")
	w.Push(files{"app/c.yaml": configMap("c", "kept: two, lost: two")})
	w.ExpectField("configmap/c", "data", `{"kept":"raced","lost":"two"}`)
	w.WaitForEvent("DriftPreserved", "data.kept: racer")
	w.WaitForEvent("DriftOverwritten", "data.lost: racer")

	// This race falls between the change of ownership and the apply.
	race("metadata: {labels: {raced: 'yes'}}")
	w.Patch("adder", "configmap/c", "data: {extra: x}")
	w.WaitForEvent("DriftOverwritten", "data.extra: adder added it; removed")
	w.ExpectField("configmap/c", "data.extra", absent)
	w.ExpectEventCount(0, "SyncFailed")
}

func TestMetadataDefaults(t *testing.T) {
	t.Parallel()
	ingress := func(name, metadata string) string {
		return manifest("networking.k8s.io/v1", "Ingress", name, metadata, "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}")
	}
	w := newDeployedEnv(t, plain, `
syncs:
- path: app
  namespace: $NS
  metadataDefaults:
  - kinds: [Ingress]
    annotations: {kubernetes.io/ingress.class: alb, alb.ingress.kubernetes.io/scheme: internal, example.com/CamelCase: kept}`, files{
		"app/all.yaml": documents(ingress("bare", ""), ingress("public", "annotations: {alb.ingress.kubernetes.io/scheme: internet-facing}"), configMap("c", "")),
	})
	const annotations = `{"alb.ingress.kubernetes.io/scheme":%q,"example.com/CamelCase":"kept","kubernetes.io/ingress.class":"alb"}`
	w.ExpectField("ingress/bare", "metadata.annotations", fmt.Sprintf(annotations, "internal"))
	w.ExpectField("ingress/public", "metadata.annotations", fmt.Sprintf(annotations, "internet-facing"))
	w.ExpectField("configmap/c", "metadata.annotations", absent)
}

func TestValidation(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"strict", "warn", "ignore"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, "syncs: [{path: app, namespace: $NS, validation: "+level+"}]")
			w.Push(files{
				"app/web.yaml": deployment("image: web, imagePullPolcy: Always, ports: [{containerPort: 80, proto: TCP}]", "replcas: 3"),
				"app/g.yaml":   documents(gadgetCRD, gadget("g", "size: 1, sise: 2, routes: [{name: a, wieght: 2}]")),
			})
			w.Start()
			if level == "strict" {
				w.WaitForEvent("SyncFailed", "Gadget.$NS.example.com $NS/g (app/g.yaml): the schema has no field spec.", "set the sync's validation to warn")
				w.WaitForEvent("SyncFailed", "app/web.yaml", "the schema has no field spec.")
				w.WaitForDeletion("deployment/web", "gadget/g")
				return
			}
			w.ExpectAllSynced()
			w.ExpectField("deployment/web", app+".ports", `[{"containerPort":80,"protocol":"TCP"}]`)
			w.ExpectField("gadget/g", "spec", `{"routes":[{"name":"a","weight":1}],"size":1}`)
			if warned := strings.Contains(w.ReadLog(), "dropped spec.replcas, which the schema lacks"); warned != (level == "warn") {
				t.Errorf("warned: %t", warned)
			}
			w.ExpectWrites(w.Restart)
			w.Patch("kubectl-edit", "gadget/g", "spec: {size: 5}")
			w.WaitForField("gadget/g", "spec.size", "1")
			w.ExpectEventCount(1, "Drift")
		})
	}
}

func TestBadRuleIsRefusedWithItsPosition(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"rules:\n- {onUpdate: preserve}\n- kinds: [Deployment]\n  fields: ['spec.containers[0].image']\n  onUpdate: preserve\n")
	out, code := w.RunOnce()
	if code != 1 || !w.containsAll(out, []string{"trueup.yaml:10: rule 2, fields", "column 18", "never by position"}) {
		config, _ := os.ReadFile(filepath.Join(w.dir, "trueup.yaml"))
		t.Errorf("exit %d: %s\n%s", code, out, config)
	}
}
