package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trueup-dev/trueup/internal/inventory"
)

// team is a namespace, and a ServiceAccount that may manage what is in it.
func team(name string) string {
	const rbac = "rbac.authorization.k8s.io"
	in := "namespace: $NS-" + name
	return documents(namespace("$NS-"+name), manifest("v1", "ServiceAccount", "deployer", in, ""),
		manifest(rbac+"/v1", "Role", "deployer", in, "rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch, create, patch, delete]}]"),
		manifest(rbac+"/v1", "RoleBinding", "deployer", in, "roleRef: {apiGroup: "+rbac+", kind: Role, name: deployer}, subjects: [{kind: ServiceAccount, name: deployer, "+in+"}]"))
}

const twoTeams = "syncs: [{path: a, namespace: $NS-a, serviceAccount: deployer}, {path: b, namespace: $NS-b, serviceAccount: $NS-b/deployer}]\n"

func secretOfB(name, value string) string {
	return manifest("v1", "Secret", name, "namespace: $NS-b", "stringData: {k: "+value+"}")
}

func TestEachTeamActsAsItsServiceAccount(t *testing.T) {
	t.Parallel()
	for mode, scope := range map[string]string{"cluster": "", "namespaces": "namespaces: [$NS-a, $NS-b]\n"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newTestEnv(t, plain, "")
			_, err := w.cluster.RunKubectl(t.Context(), w.expand(documents(team("a"), team("b"))), "apply", "-f", "-")
			require(t, err)
			w.Push(files{"a/c.yaml": configMap("c", "k: v"), "a/old.yaml": configMap("old", "k: v"), "b/s.yaml": secretOfB("s", "right")})
			// The agent itself may manage nothing.
			w.InstallRelease(twoTeams + scope + "rbac: {rules: []}")
			w.RunPod()
			w.WaitForSettled()
			w.ExpectAllSynced()
			w.Patch("kubectl-edit", "configmap/$NS-a/c", "data: {k: edited}")
			w.WaitForEvent("DriftOverwritten", "ConfigMap/c")
			w.Push(files{"a/old.yaml": gone})
			w.WaitForDeletion("configmap/$NS-a/old")
			w.ExpectEventCount(0, "SyncFailed")

			requests, err := w.cluster.Audit.ListRequests(w.name)
			require(t, err)
			verbs := map[string]bool{}
			for _, r := range w.filterObjectRequests(requests) {
				if r.ObjectRef.Namespace == w.ns {
					continue
				}
				verbs[r.Verb] = true
				if want := "system:serviceaccount:" + r.ObjectRef.Namespace + ":deployer"; r.ImpersonatedUser.Username != want {
					t.Errorf("%s %s was made as %q", r.Verb, r.RequestURI, r.ImpersonatedUser.Username)
				}
			}
			if got := fmt.Sprint(verbs); got != "map[delete:true get:true list:true patch:true watch:true]" {
				t.Errorf("the teams' requests were %s", got)
			}
			w.expectRequestsWithinRBAC(scope != "")
			if _, err := w.cluster.RunKubectl(t.Context(), "", "auth", "can-i", "impersonate", "serviceaccounts/deployer", "-n", "default", "--as", w.expand("system:serviceaccount:$NS:trueup")); err == nil {
				t.Error("the agent may act as an account that no sync names")
			}

			w.Stop()
			w.Delete("configmap/" + w.name + ".inventory.a")
			w.Push(files{"a/c.yaml": secret("new", "k: v")})
			w.RunPod()
			w.WaitForStatus("a", inventory.Held, "ConfigMap $NS-a/c", "no inventory or render knows it")
		})
	}
}

// teams has a platform sync, with the agent's own rights, bring both teams' RBAC in the same commit as their objects.
func teams(t *testing.T, more files) *testEnv {
	t.Helper()
	return newDeployedEnv(t, plain, strings.Replace(twoTeams, "[", "[{path: platform}, ", 1), merged(files{
		"platform/a.yaml": team("a"), "platform/b.yaml": team("b"), "a/c.yaml": configMap("c", "k: v"), "b/s.yaml": secretOfB("s", "right"),
	}, more))
}

func TestTeamLearnsNothingOfAnothersObjects(t *testing.T) {
	t.Parallel()
	w := teams(t, nil)
	said := map[string]bool{}
	w.ExpectWrites(func() {
		// A right guess, a wrong one, and an object that does not exist.
		for _, guess := range [][2]string{{"s", "right"}, {"s", "wrong"}, {"x", "right"}} {
			w.Push(files{"a/guess.yaml": secretOfB(guess[0], guess[1])})
			w.WaitForStatus("a", inventory.Failed, "Secret $NS-b/"+guess[0], `"system:serviceaccount:$NS-a:deployer" cannot patch`)
			said[strings.Replace(w.ListInventories()["a"].Status.Message, "/"+guess[0]+" ", "", 1)] = true
		}
	})
	if len(said) != 1 || len(w.ListInventories()["a"].Entries) != 1 {
		t.Errorf("the answers differ, or the inventory has the other team's object: %v", said)
	}
	w.ExpectNoDrift()

	// Having declared it first gives no claim to it.
	w.Push(files{"b/x.yaml": secretOfB("x", "theirs")})
	w.WaitForField("secret/$NS-b/x", "data.k", "dGhlaXJz")
	w.WaitForStatus("b", inventory.Synced)
}

func TestMoveToATeamDeletesNothing(t *testing.T) {
	t.Parallel()
	moved := manifest("v1", "ConfigMap", "moved", "namespace: $NS-a", "data: {k: v}")
	denied := secretOfB("denied", "v")
	w := teams(t, files{"platform/moved.yaml": moved, "platform/denied.yaml": denied})
	uid := w.GetUID("configmap/$NS-a/moved")
	// After a restart it is not known yet what the team may do.
	w.Restart()
	w.Push(files{"platform/moved.yaml": gone, "a/moved.yaml": moved, "platform/denied.yaml": gone, "a/denied.yaml": denied})
	w.WaitForField("configmap/$NS-a/moved", `metadata.labels["trueup.dev/sync"]`, "a")
	w.ExpectField("configmap/$NS-a/moved", "metadata.uid", uid)
	w.WaitForStatus("platform", inventory.Held, "Secret $NS-b/denied", "in the sync a")
	w.ExpectObjects("secret/$NS-b/denied")

	w.Push(files{"a/denied.yaml": gone, "b/denied.yaml": denied})
	w.ExpectAllSynced()
	w.ExpectEventCount(0, "Pruned")
}

func TestLosingARightDeletesNothing(t *testing.T) {
	t.Parallel()
	w := teams(t, nil)
	w.Push(files{"platform/a.yaml": strings.Replace(team("a"), "patch, ", "", 1)})
	w.Restart()
	w.Push(files{"a/c.yaml": configMap("c", "k: new"), "a/s.yaml": secret("s", "k: v")})
	w.WaitForEvent("SyncFailed", "ConfigMap $NS-a/c", "cannot patch", "grant that with RBAC")
	w.ExpectField("configmap/$NS-a/c", "data.k", "v")

	w.Push(files{"platform/a.yaml": team("a")})
	w.ExpectAllSynced()
	w.ExpectField("configmap/$NS-a/c", "data.k", "new")
	w.ExpectObjects("secret/$NS-a/s")
}

func TestWithdrawnRightGivesNoClaim(t *testing.T) {
	t.Parallel()
	const rbac = "rbac.authorization.k8s.io"
	w := teams(t, files{"a/guest.yaml": secretOfB("guest", "v"), "platform/guest.yaml": manifest(rbac+"/v1", "RoleBinding", "guest", "namespace: $NS-b",
		"roleRef: {apiGroup: "+rbac+", kind: Role, name: deployer}, subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS-a}]")})
	w.Push(files{"a/guest.yaml": gone})
	w.Push(files{"platform/guest.yaml": gone})
	w.WaitForDeletion("rolebinding/$NS-b/guest")
	w.Push(files{"a/guess.yaml": secretOfB("s", "right")})
	w.WaitForStatus("a", inventory.Failed, "Secret $NS-b/s", "cannot patch")
}

func TestDeniedAutoscalerScalesNothingDown(t *testing.T) {
	t.Parallel()
	w := teams(t, files{
		"platform/a.yaml": strings.Replace(team("a"), "apiGroups: ['*']", "apiGroups: ['', apps]", 1), "a/web.yaml": deployment("image: web", "replicas: 7"),
	})
	w.Push(files{"a/web.yaml": deployment("image: web2", ""), "a/hpa.yaml": manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", "",
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}")})
	w.WaitForStatus("a", inventory.Failed, "HorizontalPodAutoscaler", "cannot patch")
	w.ExpectField("deployment/$NS-a/web", image, "web2")
	w.ExpectField("deployment/$NS-a/web", "spec.replicas", "7")
}
