package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// These tests run with no rules, beside the programs that change objects in a healthy cluster.

func autoscaler(least int) string {
	return manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", "",
		fmt.Sprintf("spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: %d, maxReplicas: 9}", least))
}

func TestAutoscalerIsNeverFought(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, oneSync, web("1"))
	w.Create(autoscaler(4))
	w.WaitForField("deployment/web", "spec.replicas", "4")
	w.Push(web("2"))
	w.ExpectField("deployment/web", "spec.replicas", "4")

	w.Patch("keda", "deployment/web", "spec: {replicas: 0}", "scale")
	w.Restart()
	w.Push(web("3"))
	w.ExpectField("deployment/web", image, "web:3")
	w.ExpectField("deployment/web", "spec.replicas", "0")
	w.ExpectNoDrift()

	w.Delete("horizontalpodautoscaler/web")
	w.WaitForField("deployment/web", "spec.replicas", "2")
}

func TestNewAutoscalerLeavesTheAgentAtRest(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, "logLevel: debug\n"+oneSync, web("1"))
	w.RunKubectl("scale", "deploy/web", "--replicas", "7")
	w.WaitForEvent("DriftOverwritten")
	w.Create(autoscaler(1))
	w.quiet()
	passes := strings.Count(w.ReadLog(), "msg=pass")
	for range 3 {
		w.WaitForPolls()
	}
	if more := strings.Count(w.ReadLog(), "msg=pass") - passes; passes == 0 || more > 0 {
		t.Errorf("%d passes were followed by %d at rest", passes, more)
	}
}

func TestScaledObjectCountsAsAnAutoscaler(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, private(false), oneSync)
	w.InstallCRDs(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "scaledobjects.keda.sh", "", `spec: {group: keda.sh, scope: Namespaced,
  names: {kind: ScaledObject, plural: scaledobjects},
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`))
	w.RunKubectlWithInput(manifest("keda.sh/v1alpha1", "ScaledObject", "web", "", "spec: {scaleTargetRef: {name: web}}"), "create", "-f", "-")
	w.Deploy(web("1"))
	w.ExpectWrites(func() { w.Patch("keda", "deployment/web", "spec: {replicas: 0}", "scale") })
	w.RunKubectl("delete", "scaledobject", "web")
	w.WaitForField("deployment/web", "spec.replicas", "2")
}

func TestDroppingReplicasUnderAnAutoscalerKeepsTheCount(t *testing.T) {
	t.Parallel()
	// With no controller to set it back, a count that fell to 1 would stay there.
	w := newDeployedEnv(t, plain, oneSync, files{"app/web.yaml": deployment("image: web", "replicas: 5")})
	w.ExpectSpecChanges(0, func() { w.Push(files{"app/web.yaml": deployment("image: web", ""), "app/hpa.yaml": autoscaler(2)}) })
	w.Push(files{"app/web.yaml": deployment("image: 'web:2'", "")})
	w.ExpectField("deployment/web", "spec.replicas", "5")
	w.ExpectNoDrift()

	w.Push(files{"app/web.yaml": deployment("image: web", "replicas: 5"), "app/hpa.yaml": gone})
	w.Push(files{"app/web.yaml": deployment("image: web", "")})
	w.ExpectField("deployment/web", "spec.replicas", "1")
}

func TestRolloutRestartRestartsOnce(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, oneSync+"rules: [{onAdded: overwrite}]", web("1"))
	const revision = `metadata.annotations["deployment.kubernetes.io/revision"]`
	w.WaitForField("deployment/web", revision, "1")
	w.ExpectWrites(func() {
		w.RunKubectl("rollout", "restart", "deploy/web")
		w.WaitForField("deployment/web", revision, "2")
	})
	w.Push(files{"app/web.yaml": deployment("image: 'web:1'", "replicas: 3")})
	w.WaitForField("deployment/web", "status.observedGeneration", w.GetField("deployment/web", "metadata.generation"))
	w.ExpectField("deployment/web", revision, "2")
	w.ExpectNoDrift()
}

func TestControlPlanesOwnWorkIsNoDrift(t *testing.T) {
	t.Parallel()
	role := func(name, metadata, rest string) string {
		return manifest("rbac.authorization.k8s.io/v1", "ClusterRole", name, metadata, rest)
	}
	all := func(version string) files {
		label := "labels: {v: '" + version + "'}"
		return files{"app/all.yaml": documents(
			role("$NS-all", label, "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}, rules: []"),
			role("$NS-part", "labels: {part-of: $NS}", "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]"),
			manifest("v1", "PersistentVolume", "$NS", label, "spec: {storageClassName: $NS, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}"),
			strings.Replace(claim("data", label), "spec: {", "spec: {storageClassName: $NS, ", 1),
			manifest("v1", "ServiceAccount", "robot", label, ""),
			manifest("v1", "Secret", "token", label+", annotations: {kubernetes.io/service-account.name: default}", "type: kubernetes.io/service-account-token"),
			manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "$NS", label, `webhooks: [{name: a.example.com, sideEffects: None,
  admissionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: hook}, caBundle: Cg==}}]`),
		)}
	}
	w := newTestEnv(t, controlled, oneSync)
	w.WaitUntil("the default ServiceAccount", func() bool { return w.Get("serviceaccount/default") != nil })
	w.Deploy(all("1"))
	w.RunKubectl("patch", "mutatingwebhookconfiguration/$NS", "--field-manager", "cainjector", "-p", "{webhooks: [{name: a.example.com, clientConfig: {caBundle: Y2E=}}]}")
	w.WaitForField("persistentvolumeclaim/data", "status.phase", "Bound")
	w.WaitUntil("the token and the rules", func() bool {
		return w.GetField("secret/token", "data.token") != absent && strings.Contains(w.GetField("clusterrole/$NS-all", "rules"), "pods")
	})
	rules := w.GetField("clusterrole/$NS-all", "rules")

	w.Push(all("2"))
	w.ExpectAllSynced()
	w.ExpectField("clusterrole/$NS-all", "rules", rules)
	w.ExpectField("mutatingwebhookconfiguration/$NS", "webhooks[name=a.example.com].clientConfig.caBundle", "Y2E=")
	w.ExpectWrites(w.Restart)
	w.ExpectNoDrift()
}

// StartAdmissionWebhook registers a mutating webhook for some resources of the test environment's namespace, and waits until it is called.
func (w *testEnv) StartAdmissionWebhook(resources string, review func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) {
	w.t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var body admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return
		}
		response := admissionv1.AdmissionResponse{}
		if body.Request.Name != "probe" {
			response = review(body.Request)
		}
		response.UID, body.Response = body.Request.UID, &response
		if err := json.NewEncoder(rw).Encode(body); err != nil {
			http.Error(rw, err.Error(), http.StatusInternalServerError)
		}
	}))
	w.Create(manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "$NS-hook", "", fmt.Sprintf(`webhooks: [{name: hook.example.com,
  sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  rules: [{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE, UPDATE], resources: [%s, serviceaccounts]}]}]`,
		server.URL, base64.StdEncoding.EncodeToString(certificateOf(server)), resources)))
	w.t.Cleanup(server.Close)
	w.WaitUntil("the webhook to be called", func() bool {
		_, err := w.cluster.RunKubectl(w.t.Context(), "", "create", "serviceaccount", "probe", "-n", w.ns, "--dry-run=server")
		return err != nil && strings.Contains(err.Error(), "denied the request")
	})
}

func TestInjectingWebhookCausesNoLoop(t *testing.T) {
	t.Parallel()
	w := newTestEnv(t, controlled, oneSync+"rules: [{onAdded: overwrite}]")
	w.StartAdmissionWebhook("deployments", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		patch := fmt.Sprintf(`[{"op": "add", "path": "/metadata/labels/injected-at", "value": "t%d"},
			{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mirror/web"}`, time.Now().UnixNano())
		if !strings.Contains(string(request.Object.Raw), `"sidecar"`) {
			patch += `, {"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "sidecar", "image": "proxy"}}`
		}
		return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch + "]"), PatchType: new(admissionv1.PatchTypeJSONPatch)}
	})
	w.Deploy(web("1"))
	w.ExpectField("deployment/web", "spec.template.spec.containers[name=sidecar].image", "proxy")
	w.ExpectWrites(w.Restart)

	requests := w.filterObjectRequests(w.RecordRequests(func() {
		w.Patch("kubectl-edit", "deployment/web", "spec: {replicas: 5}")
		w.WaitForField("deployment/web", "spec.replicas", "2")
	}))
	// The controller's status writes may beat any number of tries, which then change nothing.
	landed := slices.DeleteFunc(requests, func(r sandbox.Request) bool { return r.ResponseStatus.Code == http.StatusConflict })
	if got := writes(landed); len(got) != 1 {
		t.Errorf("one edit made the agent write %q", got)
	}
	w.ExpectEventCount(1, "Drift")
	w.ExpectField("deployment/web", image, "mirror/web")
}

func job(metadata, spec string) string {
	return manifest("batch/v1", "Job", "migrate", metadata, "spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: web}]}}, "+spec+"}")
}

func TestFinishedJobThatItsTTLRemovedDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, oneSync, files{"app/job.yaml": job("", "ttlSecondsAfterFinished: 0")})
	first := w.GetUID("job/migrate")
	w.RunKubectl("delete", "job", "migrate")
	w.WaitForEvent("DriftOverwritten Job/migrate", "created again")

	var pod string
	w.WaitUntil("the second run's Pod", func() bool {
		for _, found := range w.List("pod", "controller-uid!="+first) {
			pod = found.GetName()
		}
		return pod != ""
	})
	w.ExpectWrites(func() {
		w.Patch("kubelet", "pod/"+pod, "status: {phase: Succeeded}", "status")
		w.WaitForDeletion("job/migrate")
		w.Restart()
	})
	w.ExpectAllSynced()
	w.ExpectEventCount(1, "Drift")

	w.Push(files{"app/job.yaml": job("", "ttlSecondsAfterFinished: 0, backoffLimit: 1")})
	w.ExpectObjects("job/migrate")
}

func TestPrunedJobTakesItsPods(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, controlled, oneSync, files{"app/job.yaml": job("", ""), "app/c.yaml": configMap("c", "")})
	w.WaitUntil("a Pod", func() bool { return len(w.List("pod", "")) == 1 })
	w.Push(files{"app/job.yaml": gone})
	w.WaitUntil("no Pod", func() bool { return len(w.List("pod", "")) == 0 })
}
