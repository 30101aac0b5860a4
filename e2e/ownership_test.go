package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

// These tests hold the agent to what server-side apply really does.

func (w *testEnv) listFieldManagers(ref string) []string {
	w.t.Helper()
	var names []string
	for _, entry := range w.Get(ref).GetManagedFields() {
		names = append(names, entry.Manager)
	}
	return names
}

// ExpectSpecChanges fails unless an action, the agent's answer included, changes the Deployment's spec so many times.
func (w *testEnv) ExpectSpecChanges(count int64, action func()) {
	w.t.Helper()
	before := w.Get("deployment/web").GetGeneration()
	action()
	w.quiet()
	if got := w.Get("deployment/web").GetGeneration() - before; got != count {
		w.t.Fatalf("the spec changed %d times, want %d", got, count)
	}
}

func (w *testEnv) PatchWeb(operations string) {
	w.t.Helper()
	w.RunKubectl("patch", "deploy/web", "--type", "json", "-p", strings.ReplaceAll(operations, "$APP", "/spec/template/spec/containers/0"))
}

func TestSiblingsThatCannotCoexistAreRepairedInOneWrite(t *testing.T) {
	t.Parallel()
	const container = "image: web, env: [{name: A, value: git}], ports: [{name: http, containerPort: 80}], readinessProbe: {httpGet: {port: 80}}"
	withVolume := strings.Replace(deployment(container, "strategy: {type: Recreate}"), "spec: {containers", "spec: {volumes: [{name: v, emptyDir: {}}], containers", 1)
	w := newDeployedEnv(t, plain, oneSync, files{"app/web.yaml": withVolume})
	spec := w.GetField("deployment/web", "spec")

	for _, edit := range []string{
		`[{op: replace, path: $APP/env/0, value: {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}}]`,
		`[{op: remove, path: $APP/readinessProbe/httpGet}, {op: add, path: $APP/readinessProbe/exec, value: {command: ["true"]}}]`,
		`[{op: replace, path: /spec/template/spec/volumes/0, value: {name: v, configMap: {name: c}}}]`,
		`[{op: replace, path: $APP/ports/0/containerPort, value: 81}]`,
		`[{op: replace, path: /spec/strategy/type, value: RollingUpdate}]`,
	} {
		w.ExpectSpecChanges(2, func() {
			w.PatchWeb(edit)
			w.WaitForField("deployment/web", "spec", spec)
		})
	}
	w.WaitForEvent("DriftOverwritten", "env[name=A].valueFrom.fieldRef: kubectl-patch added it; removed, as it cannot coexist with Git's value")
	w.ExpectEventCount(0, "SyncFailed")
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func TestServicePortWhoseKeyWasEditedIsRepaired(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/s.yaml": manifest("v1", "Service", "s", "", "spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}")})
	spec, uid := w.GetField("service/s", "spec"), w.GetUID("service/s")
	w.RunKubectl("patch", "service/s", "--type", "json", "-p", `[{op: replace, path: /spec/ports/0/port, value: 81}, {op: add, path: /spec/selector/extra, value: x}]`)
	w.WaitForField("service/s", "spec", spec)
	w.ExpectField("service/s", "metadata.uid", uid)
	w.WaitForEvent("DriftOverwritten", "spec.ports[port=80,protocol=TCP]: unknown removed it; restored")
	w.WaitForEvent("DriftOverwritten", "spec.selector: kubectl-patch changed it")
}

func TestRecreateDisplacesTheDefaultedRollingUpdate(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	w.ExpectSpecChanges(1, func() {
		w.Push(files{"app/web.yaml": deployment("image: 'web:1'", "replicas: 2, strategy: {type: Recreate}")})
	})
	w.ExpectField("deployment/web", "spec.strategy", `{"type":"Recreate"}`)
	w.ExpectNoDrift()
}

func TestExclusiveFieldsOfACustomResourceAreRepaired(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/all.yaml": documents(gadgetCRD, gadget("g", "git: repo"))})
	w.Patch("kubectl-edit", "gadget/g", "spec: {git: null, colour: red, bucket: b, config: {x: 1}}")
	w.WaitForField("gadget/g", "spec", `{"colour":"red","config":{"x":1},"git":"repo"}`)
	w.WaitForEvent("DriftOverwritten", "spec.bucket: kubectl-edit added it; removed, as it cannot coexist")
}

func TestInvalidCommitEvictsNothingThatIsPreserved(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, files{"app/web.yaml": deployment("image: web, resources: {}", "")})
	w.RunKubectl("set", "resources", "deploy/web", "--limits", "cpu=1,memory=4Gi")
	w.ExpectEventCount(2, "DriftPreserved")
	w.Push(files{"app/web.yaml": deployment("image: web, resources: {requests: {cpu: 2}}", "")})
	w.WaitForStatus("app", inventory.Failed, "must be less than or equal to cpu limit")
	w.ExpectField("deployment/web", app+".resources", `{"limits":{"cpu":"1","memory":"4Gi"}}`)
}

func TestProbeIsRemovedOrDroppedWhole(t *testing.T) {
	t.Parallel()
	with := func(tag, probes string) files {
		return files{"app/web.yaml": deployment("image: 'web:"+tag+"', "+probes, "")}
	}
	const liveness = ", livenessProbe: {tcpSocket: {port: 80}}"
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onUpdate: preserve}]", with("1", "readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}"+liveness))
	w.PatchWeb(`[{op: remove, path: $APP/readinessProbe}, {op: add, path: $APP/livenessProbe/periodSeconds, value: 3}]`)
	w.ExpectEventCount(1, "DriftPreserved", app+".readinessProbe: unknown removed it; left out")
	w.ExpectEventCount(2, "DriftPreserved")

	w.Push(with("2", "readinessProbe: {httpGet: {port: 80}, periodSeconds: 5}"))
	w.ExpectField("deployment/web", image, "web:2")
	w.ExpectField("deployment/web", app+".readinessProbe", absent)
	w.WaitForEvent("DriftOverwritten", "livenessProbe.periodSeconds: kubectl-patch added it as 3; removed")
}

func TestEmptyMapInACustomResourceStaysAMap(t *testing.T) {
	t.Parallel()
	config := func(text string) files {
		return files{"app/crd.yaml": gadgetCRD, "app/g.yaml": gadget("g", "config: "+text)}
	}
	w := newTestEnv(t, plain, oneSync+"rules: [{onAdded: overwrite}]")
	w.InstallCRDs(gadgetCRD)
	w.RunKubectlWithInput(gadget("g", "config: {a/b: {only: 1}, unset: null}"), "apply", "-f", "-")
	w.Deploy(config("{a/b: {only: 1}, unset: null}"))
	w.Push(config("{a/b: {}}"))
	w.ExpectField("gadget/g", "spec.config", `{"a/b":{}}`)
	w.Push(config("{}"))
	w.ExpectField("gadget/g", "spec.config", "{}")
	w.ExpectNoDrift()

	w.Patch("kubectl-edit", "gadget/g", "spec: {config: {extra: 1}}")
	w.ExpectEventCount(1, "DriftOverwritten", "spec.config.extra")
	w.ExpectField("gadget/g", "spec.config", "{}")
	w.ExpectAllSynced()
}

func TestEmptyingAMapWaitsForAValidCommitAndAllowsForDefaults(t *testing.T) {
	t.Parallel()
	spec := func(text string) files { return files{"app/crd.yaml": gadgetCRD, "app/g.yaml": gadget("g", text)} }
	const good = "config: {a: 1}, options: {mode: fast}"
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onUpdate: preserve, onAdded: overwrite}]", spec(good))
	before := w.GetField("gadget/g", "spec")
	w.Push(spec("config: {}, options: {}, git: excludes, bucket: this"))
	w.WaitForStatus("app", inventory.Failed)
	w.ExpectField("gadget/g", "spec", before)
	w.Push(spec(good))
	w.ExpectAllSynced()

	for _, mode := range []string{"fast", "slow"} {
		w.Push(spec("size: 1, options: {mode: " + mode + "}"))
		w.Push(spec("size: 2, options: {}"))
		w.ExpectField("gadget/g", "spec", `{"options":{"mode":"slow"},"size":2}`)
		w.ExpectAllSynced()
		w.ExpectWrites(w.Restart)
	}
	w.ExpectNoDrift()
}

func TestNewKeyLandsBesideAPreservedRemoval(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{fields: [spec.config.a], onUpdate: preserve}]", files{"app/crd.yaml": gadgetCRD, "app/g.yaml": gadget("g", "size: 1, config: {a: 1}")})
	w.Patch("kubectl-edit", "gadget/g", "spec: {config: null}")
	w.WaitForEvent("DriftPreserved", "spec.config.a")
	w.Push(files{"app/g.yaml": gadget("g", "size: 1, config: {a: 1, b: 2}")})
	w.ExpectField("gadget/g", "spec.config", `{"b":2}`)
}

func TestStandingAdditionsFollowValuesNotOwners(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(web("1"), files{"app/s.yaml": manifest("v1", "Service", "s", "", "spec: {type: ClusterIP, ports: [{port: 80}]}")}))
	// The server adds fields with the new type, and takes them away with it.
	w.Patch("kubectl-edit", "service/s", "spec: {type: NodePort}")
	w.WaitForEvent("DriftOverwritten", "spec.type")
	w.WaitForMetric(-1, "trueup_drift_fields")

	w.RunKubectl("set", "env", "deploy/web", "X=1")
	w.ExpectEventCount(1, "DriftPreserved")
	w.ExpectWrites(func() { w.Patch("cleaner", "deployment/web", "metadata: {managedFields: [{}]}") })
	w.ExpectEventCount(0, "DriftResolved")
	w.WaitForMetric(1, "trueup_drift_fields")
	w.Reconfigure(oneSync + "rules: [{onAdded: overwrite}]")
	w.ExpectField("deployment/web", app+".env", absent)
}

func TestRefusedWriteLeavesAuthorshipAsItWas(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onAdded: overwrite}]", files{"app/c.yaml": configMap("c", "a: git")})
	w.Patch("freezer", "configmap/c", "{immutable: true, data: {extra: x}}")
	w.WaitForEvent("SyncFailed", "is immutable")
	if got := w.RecordRequests(w.WaitForPolls); len(got) > 0 || !slices.Contains(w.listFieldManagers("configmap/c"), "freezer") {
		t.Errorf("managers: %q; requests at rest: %+v", w.listFieldManagers("configmap/c"), got)
	}
}

func TestFieldThatGitDropsGoesWhoeverCoOwnsIt(t *testing.T) {
	t.Parallel()
	full := deployment("image: web, env: [{name: A, value: a}, {name: B, value: b}], readinessProbe: {httpGet: {port: 80}}", "minReadySeconds: 5")
	for name, coOwn := range map[string]func(*testEnv){
		"server-side apply": func(w *testEnv) { w.RunKubectlWithInput(full, "apply", "--server-side", "-f", "-") },
		"client-side apply": func(w *testEnv) { w.RunKubectlWithInput(full, "apply", "-f", "-") },
		"edited and put back": func(w *testEnv) {
			w.Stop()
			w.PatchWeb(`[{op: remove, path: $APP/readinessProbe}, {op: replace, path: $APP/env/1/value, value: x}, {op: replace, path: /spec/minReadySeconds, value: 1}]`)
			w.PatchWeb(`[{op: add, path: $APP/readinessProbe, value: {httpGet: {port: 80}}}, {op: replace, path: $APP/env/1/value, value: b}, {op: replace, path: /spec/minReadySeconds, value: 5}]`)
			w.config += "rules: [{onAdded: overwrite, fields: [metadata]}]"
			w.Start()
		},
		"managedFields cleared": func(w *testEnv) { w.Patch("cleaner", "deployment/web", "metadata: {managedFields: [{}]}") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newDeployedEnv(t, plain, oneSync, files{"app/web.yaml": full})
			coOwn(w)
			w.quiet()
			w.ExpectSpecChanges(1, func() { w.Push(files{"app/web.yaml": deployment("image: web, env: [{name: A, value: a}]", "")}) })
			w.ExpectField("deployment/web", app+".env", `[{"name":"A","value":"a"}]`)
			w.ExpectField("deployment/web", app+".readinessProbe", absent)
			w.ExpectField("deployment/web", "spec.minReadySeconds", absent)
			w.WaitForStatus("app", inventory.Synced)
			w.WaitForMetric(-1, "trueup_drift_fields")
		})
	}
}

func TestValuesDecideWhenOwnershipIsCleared(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	w.ExpectWrites(func() { w.Patch("cleaner", "deployment/web", "metadata: {managedFields: [{}]}") })
	w.Patch("editor", "deployment/web", "spec: {replicas: 7}")
	w.WaitForField("deployment/web", "spec.replicas", "2")
	w.ExpectEventCount(1, "DriftOverwritten", "spec.replicas: unknown changed 2 to 7")
	w.ExpectEventCount(1, "Drift")
}

func TestScaleToZeroLeavesNoOwnerAndIsStillDrift(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	w.RunKubectl("scale", "deploy/web", "--replicas", "0")
	w.WaitForEvent("DriftOverwritten", "spec.replicas: unknown changed 2 to 0")

	w.Reconfigure(oneSync + "rules: [{fields: [spec.replicas], onUpdate: preserve}]")
	w.RunKubectl("scale", "deploy/web", "--replicas", "0")
	w.WaitForEvent("DriftPreserved")
	w.Push(web("2"))
	w.ExpectField("deployment/web", image, "web:2")
	w.ExpectField("deployment/web", "spec.replicas", "0")
}

func TestListItemsAreKeptOrDroppedWhole(t *testing.T) {
	t.Parallel()
	env := func(items string) files { return files{"app/web.yaml": deployment("image: web, env: ["+items+"]", "")} }
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onUpdate: preserve}]", env("{name: A, value: a}, {name: B, value: b}, {name: C, value: c}"))
	w.RunKubectl("set", "env", "deploy/web", "A=tuned", "B-")
	w.WaitForEvent("DriftPreserved", "env[name=B]: unknown removed it; left out")

	w.Push(env("{name: A, value: a}, {name: B, value: b2}, {name: C, value: c2}"))
	w.ExpectField("deployment/web", app+".env", `[{"name":"A","value":"tuned"},{"name":"C","value":"c2"}]`)
	w.Push(env("{name: C, value: c2}"))
	w.ExpectField("deployment/web", app+".env", `[{"name":"C","value":"c2"}]`)
	w.WaitForEvent("DriftOverwritten", "env[name=A].value: kubectl-set", "removed, as Git dropped the item that held it")
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func TestServersRewritesAreNoDrift(t *testing.T) {
	t.Parallel()
	all := files{"app/all.yaml": documents(
		deployment("image: web, tty: false, resources: {limits: {cpu: 0.5, memory: 1024Mi}, requests: {}}, env: [{name: A, value: ''}], args: []", "strategy: {}"),
		manifest("networking.k8s.io/v1", "NetworkPolicy", "n", "", "spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}"),
		manifest("v1", "Service", "dns", "", "spec: {ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]}"),
	)}
	w := newTestEnv(t, plain, oneSync)
	w.RunKubectlWithInput(all["app/all.yaml"], "create", "-f", "-")
	w.ExpectSpecChanges(0, func() { w.Deploy(all) })
	w.ExpectEventCount(3, "Adopted")
	w.ExpectEventCount(0, "Adopted", "are not in Git")
	w.ExpectWrites(w.Restart)
	w.ExpectNoDrift()

	w.RunKubectl("patch", "networkpolicy/n", "--type", "merge", "-p", "{spec: {podSelector: {matchLabels: {a: b}}}}")
	w.WaitForEvent("DriftOverwritten", "spec.podSelector: kubectl-patch changed it")
	w.RunKubectl("set", "resources", "deploy/web", "--requests", "cpu=100m")
	w.WaitForEvent("DriftPreserved", "resources.requests.cpu: kubectl-set added it")
}

func TestAdoptionTakesWhatGitDeclaresAndLeavesTheRest(t *testing.T) {
	t.Parallel()
	before := deployment("image: web, env: [{name: A, value: a}, {name: OLD, value: x}], readinessProbe: {httpGet: {port: 80}}", "minReadySeconds: 5, replicas: 2")
	for _, tool := range [][]string{{"apply"}, {"apply", "--server-side"}, {"create", "--field-manager", "helm"}, {"create", "--field-manager", "terraform"}} {
		t.Run(strings.Join(tool, " "), func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, oneSync)
			w.RunKubectlWithInput(before, append(tool, "-f", "-")...)
			spec := w.GetField("deployment/web", "spec")
			w.Deploy(files{"app/web.yaml": deployment("image: web, env: [{name: A, value: a}], readinessProbe: {httpGet: {port: 80}}", "replicas: 2")})
			w.ExpectField("deployment/web", "spec", spec)
			w.ExpectField("deployment/web", "metadata.annotations", absent)
			w.WaitForEvent("Adopted Deployment/web", "these fields are not in Git, and stay: spec.minReadySeconds, "+app+".env[name=OLD]")
			w.ExpectEventCount(0, "Adopted", "env[name=OLD],")
			w.ExpectWrites(w.Restart)
			w.WaitForMetric(-1, "trueup_drift_fields")

			w.Push(files{"app/web.yaml": deployment("image: web", "replicas: 2")})
			w.ExpectField("deployment/web", app+".env", `[{"name":"OLD","value":"x"}]`)
			w.ExpectField("deployment/web", app+".readinessProbe", absent)
			w.ExpectNoDrift()

			w.Reconfigure(oneSync + "rules: [{onAdded: overwrite}]")
			w.ExpectField("deployment/web", app+".env", absent)
			w.ExpectField("deployment/web", "spec.minReadySeconds", absent)
		})
	}
}

func TestValuePreservedAtAdoptionIsNotThenOverwritten(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"rules: [{onCreate: preserve}]")
	w.Create(configMap("c", "a: theirs"))
	w.Deploy(files{"app/c.yaml": configMap("c", "a: git, absent: git")})
	w.Restart()
	w.Push(files{"app/c.yaml": configMap("c", "a: git, absent: git, b: new")})
	w.ExpectField("configmap/c", "data", `{"a":"theirs","b":"new"}`)

	w.Patch("kubectl-edit", "configmap/c", "data: {a: edited}")
	w.WaitForField("configmap/c", "data.a", "git")
}

func TestReplacedObjectIsAnEditAndNoAdoption(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	w.Stop()
	w.RunKubectlWithInput(strings.Replace(w.RunKubectl("get", "deploy/web", "-o", "yaml"), "web:1", "web:hot", 1), "replace", "--force", "-f", "-")
	w.Start()
	w.ExpectField("deployment/web", image, "web:1")
	w.ExpectEventCount(1, "Drift")
	w.WaitForMetric(-1, "trueup_drift_fields")
}

func TestRemovedLabelIsRestoredUnderAnyRule(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync+"rules: [{onUpdate: preserve}]", web("1"))
	uid := w.GetUID("deployment/web")
	w.RunKubectl("label", "deploy/web", "trueup.dev/agent-")
	w.WaitForField("deployment/web", `metadata.labels["trueup.dev/agent"]`, "$NS")
	w.ExpectEventCount(1, "DriftOverwritten", `metadata.labels["trueup.dev/agent"]: unknown removed it; restored`)
	w.ExpectEventCount(1, "Drift")
	w.ExpectField("deployment/web", "metadata.uid", uid)
}

func TestDuplicateKeyIsNamedAndNotRetriedAsAnOutage(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Push(files{"app/web.yaml": deployment("image: web, env: [{name: TWICE, value: a}, {name: TWICE, value: b}]", "")})
	w.Start()
	w.WaitForEvent("SyncFailed", "(app/web.yaml)", `duplicate entries for key [name="TWICE"]; keep one of them`)
	for range 3 {
		w.WaitForPolls()
	}
	if got := writes(w.filterObjectRequests(w.ListRequests())); len(got) != 1 {
		t.Errorf("the agent tried %q", got)
	}
}

func TestOwnershipAtARemovedVersionDoesNotBlockWrites(t *testing.T) {
	t.Parallel()
	at := func(version, spec string, versions ...string) files {
		return files{"app/crd.yaml": crd("Gadget", "Namespaced", versions...), "app/g.yaml": strings.Replace(gadget("g", spec), "/v1", "/"+version, 1)}
	}
	w := newDeployedEnv(t, plain, oneSync, at("v1", "size: 1", "v2", "v1"))
	w.Patch("operator", "gadget/g", "spec: {colour: red}")
	uid := w.GetUID("gadget/g")
	w.Push(at("v2", "size: 1", "v2"))
	w.ExpectAllSynced()
	w.WaitUntil("v1 to be gone", func() bool {
		_, err := w.cluster.RunKubectl(t.Context(), "", "get", "--raw", w.expand("/apis/$NS.example.com/v1/gadgets"))
		return err != nil
	})
	w.Push(at("v2", "size: 2", "v2"))
	w.WaitForField("gadgetv2/g", "spec", `{"colour":"red","size":2}`)
	w.ExpectField("gadgetv2/g", "metadata.uid", uid)
}

func TestObjectOfAnotherAgentIsAnError(t *testing.T) {
	t.Parallel()
	first := newDeployedEnv(t, plain, oneSync, files{"app/c.yaml": configMap("c", "k: first")})
	second := newTestEnv(t, plain, fmt.Sprintf("syncs: [{path: app, namespace: %s}]\nrules: [{onCreate: overwrite}]", first.ns))
	second.Push(files{"app/c.yaml": configMap("c", "k: second")})
	second.Start()
	second.WaitForEvent("SyncFailed", fmt.Sprintf(`the agent %q manages it, and so would "$NS"`, first.ns))
	first.ExpectField("configmap/c", "data.k", "first")

	second.Push(files{"app/c.yaml": configMap("other", "k: v")})
	second.ExpectAllSynced()
	first.ExpectObjects("configmap/c")
	if slices.ContainsFunc(second.ListRequests(), func(r sandbox.Request) bool { return r.Verb == "delete" }) {
		t.Error("the second agent sent a deletion")
	}
}
