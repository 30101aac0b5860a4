package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/inventory"
)

func TestStatefulSetThatDeletesItsClaimsIsHeld(t *testing.T) {
	t.Parallel()
	sets := files{
		"app/db.yaml":       newStatefulSet("db", "", "replicas: 2, "+deleteClaims),
		"app/retained.yaml": newStatefulSet("retained", "", ""),
		"app/cache.yaml":    newStatefulSet("cache", "annotations: {trueup.dev/prune: 'true'}", deleteClaims),
	}
	w := newDeployedEnv(t, controlled, oneSync, merged(sets, numbered("app", "c", 1)))
	claims := []string{"persistentvolumeclaim/data-db-0", "persistentvolumeclaim/data-db-1"}
	w.WaitForObjects(append(claims, "persistentvolumeclaim/data-retained-0", "persistentvolumeclaim/data-cache-0")...)

	w.Save(removed(sets))
	w.ExpectCommandOutput(1, "diff "+w.remote.Work, "hold StatefulSet.apps $NS/db", "data-db-1", "delete StatefulSet.apps $NS/retained")
	w.Push(nil)
	w.WaitForDeletion("statefulset/retained", "statefulset/cache", "persistentvolumeclaim/data-cache-0")
	w.ExpectDurableHolds(heldObjects{"StatefulSet/db": {inventory.CascadesToData}}, "$NS/data-db-0", "$NS/data-db-1")
	w.ExpectObjects(append(claims, "persistentvolumeclaim/data-retained-0")...)

	w.Approve("app")
	w.WaitForDeletion(claims...)
	w.ExpectAllSynced()
}

func TestRetentionPolicyCountsBeforeTheControllerSetsOwners(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, merged(numbered("app", "c", 1), files{"app/db.yaml": newStatefulSet("db", "", deleteClaims)}))
	w.Create(claim("data-db-7", ""))
	w.Create(claim("data-db-other-0", ""))
	w.Push(files{"app/db.yaml": gone})
	w.WaitForHolds(heldObjects{"StatefulSet/db": {inventory.CascadesToData}}, "data-db-7")
	// The hold ends with its cause.
	w.Delete("persistentvolumeclaim/data-db-7")
	w.WaitForDeletion("statefulset/db")
}

func TestCascadeAtAnyDepthIsHeld(t *testing.T) {
	t.Parallel()
	owners := files{}
	for _, name := range []string{"direct", "deep", "declared", "secret", "operated", "stateless"} {
		owners["app/"+name+".yaml"] = gadget(name, "")
	}
	owners["app/builtin.yaml"] = configMap("builtin", "")
	// The annotation does not reach through a Namespace, which may contain kept objects.
	owners["app/planet.yaml"] = manifest("$NS.example.com/v1", "Planet", "tenant", "annotations: {trueup.dev/prune: 'true'}", "")
	w := newDeployedEnv(t, plain, oneSync, merged(owners, numbered("app", "c", 10), files{
		"app/crds.yaml": documents(gadgetCRD, crd("Planet", "Cluster", "v1")), "app/claim.yaml": claim("declared", keepMark),
	}))
	w.Create(claim("direct", w.GetOwnerMetadata("gadget/direct")))
	w.Create(manifest("v1", "ServiceAccount", "first", w.GetOwnerMetadata("gadget/deep"), ""))
	w.Create(newService("second", w.GetOwnerMetadata("serviceaccount/first")))
	w.Create(claim("deep", w.GetOwnerMetadata("service/second")))
	w.Patch("operator", "persistentvolumeclaim/declared", "metadata: {"+w.GetOwnerMetadata("gadget/declared")+"}")
	w.Create(manifest("v1", "Secret", "kept", "annotations: {helm.sh/resource-policy: keep}, "+w.GetOwnerMetadata("gadget/secret"), ""))
	w.Patch("operator", "gadget/operated", "status: {phase: Ready}", "status")
	w.Create(newService("kept", keepMark+", "+w.GetOwnerMetadata("gadget/operated")))
	w.Create(manifest("v1", "Secret", "derived", w.GetOwnerMetadata("gadget/stateless"), ""))
	w.Create(claim("builtin", w.GetOwnerMetadata("configmap/builtin")))
	w.Create(manifest("v1", "Namespace", "$NS-tenant", w.GetOwnerMetadata("planet/tenant"), ""))

	w.Push(removed(owners))
	w.WaitForDeletion("gadget/stateless")
	data, kept := []inventory.HoldReason{inventory.CascadesToData}, []inventory.HoldReason{inventory.CascadesToKept}
	w.ExpectDurableHolds(heldObjects{
		"Gadget/direct": data, "Gadget/deep": data, "ConfigMap/builtin": data, "Planet/tenant": data,
		"Gadget/declared": kept, "Gadget/secret": kept, "Gadget/operated": kept,
	}, "PersistentVolumeClaim $NS/deep", "PersistentVolumeClaim $NS/declared", "Secret $NS/kept", "Service $NS/kept", "Namespace $NS-tenant")
	w.Approve("app")
	w.WaitForDeletion("gadget/deep", "planet/tenant", "configmap/builtin")
}

func TestReleasedDependentStillHoldsItsOwner(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, "syncs: [{path: 'apps/*', namespace: $NS}]", merged(numbered("apps/a", "c", 3), files{
		"apps/b/service.yaml": newService("kept", keepMark), "apps/b/account.yaml": manifest("v1", "ServiceAccount", "ignored", "", ""),
	}))
	w.Patch("operator", "service/kept", "metadata: {"+w.GetOwnerMetadata("configmap/c-0")+"}")
	w.Patch("operator", "serviceaccount/ignored", "metadata: {"+w.GetOwnerMetadata("configmap/c-1")+"}")
	// This mark is never applied, so only Git has it.
	w.Push(files{"apps/b/account.yaml": manifest("v1", "ServiceAccount", "ignored", "annotations: {"+fluxPrefix+"ssa: Ignore}", ""), "apps/a/c-1.yaml": gone})
	w.WaitForHolds(heldObjects{"ConfigMap/c-1": {inventory.CascadesToKept}}, "ServiceAccount $NS/ignored")
	w.Push(files{"apps/b": gone})
	w.WaitForDeletion("configmap/$NS.inventory.apps-b")
	w.Restart()
	w.Push(files{"apps/a/c-0.yaml": gone})
	w.ExpectDurableHolds(holdEach("c", 2, inventory.CascadesToKept), "Service $NS/kept", "ServiceAccount $NS/ignored")
	w.ExpectObjects("service/kept", "serviceaccount/ignored")
}

func TestNamespaceNeverTakesAKeptObject(t *testing.T) {
	t.Parallel()
	const allowed = "annotations: {trueup.dev/prune: 'true'}"
	namespaces := files{"app/ns.yaml": documents(
		manifest("v1", "Namespace", "$NS-kept", allowed, ""), manifest("v1", "Namespace", "$NS-scratch", allowed, ""), namespace("$NS-data"),
	)}
	w := newDeployedEnv(t, controlled, oneSync, merged(namespaces, numbered("app", "c", 1)))
	w.Create(manifest("v1", "Secret", "kept", "namespace: $NS-kept, "+keepMark, ""))
	w.Create(claim("scratch", "namespace: $NS-scratch"))
	w.Create(manifest("v1", "ConfigMap", "a-first", "namespace: $NS-data", ""))
	w.Create(claim("orders", "namespace: $NS-data"))
	w.Push(removed(namespaces))
	w.WaitForDeletion("namespace/$NS-scratch")
	w.ExpectDurableHolds(heldObjects{"Namespace/$NS-kept": {inventory.CascadesToKept}, "Namespace/$NS-data": {inventory.NamespaceInUse}},
		"Secret $NS-kept/kept", "PersistentVolumeClaim $NS-data/orders")
}

func TestEphemeralClaimHoldsNothing(t *testing.T) {
	t.Parallel()
	volume := "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]"
	w := newDeployedEnv(t, controlled, oneSync, merged(numbered("app", "c", 1), files{
		"app/web.yaml": strings.Replace(deployment("image: web", ""), "containers:", volume+", containers:", 1),
	}))
	w.WaitUntil("the Pod's claim", func() bool { return len(w.List("persistentvolumeclaim", "")) == 1 })
	w.Push(files{"app/web.yaml": gone})
	w.WaitForDeletion("deployment/web")
	w.ExpectNeverHeld()
}

func TestReplacementThatLosesDataIsHeld(t *testing.T) {
	t.Parallel()
	const replace = "annotations: {trueup.dev/replace: 'true'}"
	getFiles := func(version string) files {
		return files{
			"app/db.yaml":     newStatefulSet("db", replace, "serviceName: "+version+", "+deleteClaims),
			"app/frozen.yaml": manifest("v1", "ConfigMap", "frozen", replace, "immutable: true, data: {k: "+version+"}"),
			"app/free.yaml":   manifest("v1", "ConfigMap", "free", replace, "immutable: true, data: {k: "+version+"}"),
		}
	}
	w := newDeployedEnv(t, controlled, oneSync, getFiles("v1"))
	w.WaitForObjects("persistentvolumeclaim/data-db-0")
	w.Create(claim("owned", w.GetOwnerMetadata("configmap/frozen")))
	claimUID, setUID := w.GetUID("persistentvolumeclaim/data-db-0"), w.GetUID("statefulset/db")
	held := heldObjects{"StatefulSet/db": {inventory.CascadesToData}, "ConfigMap/frozen": {inventory.CascadesToData}}

	w.Save(getFiles("v2"))
	w.ExpectCommandOutput(1, "diff "+w.remote.Work, "hold StatefulSet.apps $NS/db", "replace ConfigMap $NS/free")
	w.Push(nil)
	w.WaitForField("configmap/free", "data.k", "v2")
	w.WaitForHolds(held, "data-db-0", "$NS/owned")
	w.WaitForStatus("app", inventory.Held)
	w.Restart()
	w.WaitForHolds(held)

	w.Push(getFiles("v1"))
	w.ExpectAllSynced()
	w.ExpectField("statefulset/db", "metadata.uid", setUID)
	w.ExpectField("persistentvolumeclaim/data-db-0", "metadata.uid", claimUID)

	w.Push(getFiles("v3"))
	w.WaitForHolds(held)
	w.Approve("app")
	w.WaitForField("statefulset/db", "spec.serviceName", "v3")
	w.WaitForDeletion("persistentvolumeclaim/owned")
	w.ExpectAllSynced()

	// The approval covered one change.
	w.Create(claim("owned-again", w.GetOwnerMetadata("configmap/frozen")))
	w.Push(files{"app/frozen.yaml": getFiles("v4")["app/frozen.yaml"]})
	w.WaitForHolds(heldObjects{"ConfigMap/frozen": {inventory.CascadesToData}}, "owned-again")
}

func TestScaleDownThatDeletesClaimsIsHeld(t *testing.T) {
	t.Parallel()
	getFiles := func(replicas string) files {
		return files{
			"app/db.yaml":       newStatefulSet("db", "", replicas+"persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"),
			"app/retained.yaml": newStatefulSet("retained", "", replicas),
		}
	}
	w := newDeployedEnv(t, controlled, oneSync, getFiles("replicas: 2, "))
	w.Push(getFiles("replicas: 3, "))
	w.WaitForObjects("persistentvolumeclaim/data-db-2")
	w.ExpectNeverHeld()

	w.Push(getFiles(""))
	w.WaitForField("statefulset/retained", "spec.replicas", "1")
	w.ExpectDurableHolds(heldObjects{"StatefulSet/db": {inventory.CascadesToData}}, "data-db-1", "data-db-2")
	w.ExpectField("statefulset/db", "spec.replicas", "3")
	w.Approve("app")
	w.WaitForDeletion("persistentvolumeclaim/data-db-2")
	w.ExpectObjects("persistentvolumeclaim/data-db-0")
}

func TestScaleDownIsHeldForAPolicyThatOnlyTheClusterHas(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync)
	w.Create(newStatefulSet("db", "", "replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"))
	w.Create(claim("data-db-1", ""))
	w.Deploy(files{"app/db.yaml": newStatefulSet("db", "", "replicas: 2")})
	w.Push(files{"app/db.yaml": newStatefulSet("db", "", "replicas: 1")})
	w.WaitForHolds(heldObjects{"StatefulSet/db": {inventory.CascadesToData}}, "data-db-1")
	w.Push(files{"app/db.yaml": newStatefulSet("db", "", "replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}")})
	w.WaitForField("statefulset/db", "spec.replicas", "1")
}

func TestDataThatGitNeverHadIsHeld(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, oneSync+"rules: [{names: [tuned], onCreate: preserve}, {names: [hotfix], onUpdate: preserve}]")
	w.RunKubectlWithInput(documents(secret("adopted", "password: old"), secret("equal", "password: git"), configMap("partial", "ours: git, theirs: x"),
		configMap("tuned", "k: theirs"), deployment("image: web, ports: [{containerPort: 80}]", "")), "apply", "-f", "-")
	w.Create(strings.Replace(deployment("image: dns, args: [a], ports: [{containerPort: 53}]", "replicas: 2"), `"web"`, "dns", 1))
	declared := files{
		"app/adopted.yaml": manifest("v1", "Secret", "adopted", "", ""), "app/equal.yaml": secret("equal", "password: git"),
		"app/partial.yaml": configMap("partial", "ours: git"), "app/tuned.yaml": configMap("tuned", "k: git"),
		"app/filled.yaml": manifest("v1", "Secret", "filled", "", ""), "app/hotfix.yaml": configMap("hotfix", "k: git"),
		"app/web.yaml": deployment("image: web, ports: [{containerPort: 80}]", ""),
		"app/dns.yaml": manifest("apps/v1", "Deployment", "dns", "", "spec: {replicas: 2}"),
	}
	w.Deploy(merged(declared, numbered("app", "c", 1)))
	w.Patch("certgen", "secret/filled", "stringData: {tls.key: generated}")
	w.Patch("kubectl-edit", "configmap/hotfix", "data: {k: edited}")
	w.WaitForEvent("DriftPreserved ConfigMap/hotfix")

	w.Push(removed(declared))
	w.WaitForDeletion("secret/equal", "configmap/hotfix", "deployment/web")
	reason := []inventory.HoldReason{inventory.DataNotInGit}
	w.ExpectDurableHolds(heldObjects{"Secret/adopted": reason, "Secret/filled": reason, "ConfigMap/partial": reason, "ConfigMap/tuned": reason, "Deployment/dns": reason},
		"data.password", "data.theirs", "tls.key")
	w.ExpectField("secret/adopted", "data.password", encoded("old"))
	w.Approve("app")
	w.WaitForDeletion("secret/adopted", "deployment/dns")
}

func TestObjectsThatTheConfigurationNamesAreNeverPruned(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: app, namespace: $NS, sops: {secret: age}, substitute: {from: [{configMap: facts, optional: true}]}}]")
	w.source = "secret: git-auth"
	w.WriteSecret("git-auth", files{"username": "bot", "password": "unchecked"})
	w.WriteSecret("age", files{"key": ageKey})
	declared := files{"app/all.yaml": documents(secret("git-auth", "k: v"), configMap("facts", "K: v"), secret("other", "k: v"), configMap("sealed", ""))}
	w.Deploy(merged(declared, numbered("app", "c", 1)))
	w.Create(manifest("v1", "Secret", "age", w.GetOwnerMetadata("configmap/sealed"), ""))
	w.Push(removed(declared))
	w.WaitForDeletion("secret/other")
	w.WaitForHolds(heldObjects{"ConfigMap/sealed": {inventory.CascadesToKept}}, "Secret $NS/age")
	w.ExpectEventCount(2, "PruneSkipped")
	w.ExpectObjects("secret/git-auth", "configmap/facts")
}

func TestDependentsAreFoundWithTheAgentsRightsOrElseHeld(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, plain, "syncs: [{path: app, namespace: $NS, serviceAccount: team}]")
	proxy := w.StartProxy()
	w.RunKubectl("create", "role", "team", "--verb", "*", "--resource", "configmaps")
	w.RunKubectl("create", "rolebinding", "team", "--role", "team", "--serviceaccount", "$NS:team")
	w.Deploy(numbered("app", "c", 4))
	w.Create(claim("data", w.GetOwnerMetadata("configmap/c-0")))
	w.Push(removed(numbered("app", "c", 2)))
	w.WaitForDeletion("configmap/c-1")
	w.WaitForHolds(holdEach("c", 1, inventory.CascadesToData), "$NS/data")

	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims") {
			r.Header.Set("Impersonate-User", "nobody")
		}
		next.ServeHTTP(rw, r)
	})
	w.Push(files{"app/c-2.yaml": gone})
	w.WaitForHolds(heldObjects{"ConfigMap/c-0": {inventory.DependentsUnknown}, "ConfigMap/c-2": {inventory.DependentsUnknown}}, "PersistentVolumeClaim")
	proxy.Intercept(nil)
	w.WaitForDeletion("configmap/c-2")
}

func TestPruningStatelessObjectsCostsFewListsPerNamespace(t *testing.T) {
	t.Parallel()
	const namespaceCount, syncCount, objectsPerSync, maxListsPerNamespace = 4, 100, 10, 4
	w := newTestEnv(t, plain, "syncs: [{path: 'apps/*'}]\nmassDeletion: {objects: 5000}")
	for i := range namespaceCount {
		w.Create(namespace(fmt.Sprint("$NS-", i)))
	}
	apps := files{}
	for i := range syncCount * objectsPerSync {
		app := i / objectsPerSync
		apps[fmt.Sprintf("apps/a%d/all.yaml", app)] += manifest("v1", pick(seeded(t, i), "ConfigMap", "Secret", "ServiceAccount"),
			fmt.Sprint("o", i), fmt.Sprint("namespace: $NS-", app%namespaceCount), "") + "---\n"
	}
	w.Deploy(merged(apps, files{"apps/stays/c.yaml": manifest("v1", "ConfigMap", "stays", "namespace: $NS", "")}))
	var elapsed time.Duration
	requests := w.filterObjectRequests(w.RecordRequests(func() {
		start := time.Now()
		w.Push(removed(apps))
		w.WaitForMetric(1, "trueup_managed_objects")
		elapsed = time.Since(start)
	}))
	// The agent must not delete on the evidence of an expired list, so it lists again once per TTL.
	const listTTL = 5 * time.Second
	maxListCount := namespaceCount * maxListsPerNamespace * (1 + int(elapsed/listTTL))
	count := func(verb string) int {
		return len(slices.DeleteFunc(slices.Clone(requests), func(r sandbox.Request) bool { return r.Verb != verb }))
	}
	t.Logf("%d deletions took %d reads and %d lists in %s", count("delete"), count("get"), count("list"), elapsed)
	if total := syncCount * objectsPerSync; count("delete") != total || count("get") > total || count("list") > maxListCount {
		t.Errorf("expected %d deletions, as many reads and at most %d lists", total, maxListCount)
	}
}
