package drift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/policy"
)

// deployTools are the managers that install whole objects.
var deployTools = []string{
	"kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied", "helm",
	"kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller",
}

// findPreviousManagers returns the managers that looked after the object until now:
// the well-known ones, and any program that owns most of what Git declares.
func (t *Tree) findPreviousManagers() map[string]bool {
	declared, owned := 0, make([]int, len(t.managers))
	t.eachDeclared(t.root, func(n *node) {
		if n.live.ok {
			declared++
		}
		for _, i := range n.owners {
			owned[i]++
		}
	})
	earlier := map[string]bool{}
	for i, m := range t.managers {
		serverSideKubectl := m.name == "kubectl" && m.entry["operation"] == "Apply"
		if m.author && (slices.Contains(deployTools, m.name) || serverSideKubectl || 2*owned[i] > declared && policy.ClassifyManager(m.name) != policy.Hand) {
			earlier[m.name] = true
		}
	}
	return earlier
}

// defaults are the values that the server fills in for built-in kinds, by the
// field's name. A client that creates an object owns them all, as if it had set them.
var defaults = map[string][]string{
	"allocateLoadBalancerNodePorts": {"true"},
	"backoffLimit":                  {"6"},
	"completionMode":                {"NonIndexed"},
	"completions":                   {"1"},
	"concurrencyPolicy":             {"Allow"},
	"defaultMode":                   {"420"},
	"dnsPolicy":                     {"ClusterFirst"},
	"enableServiceLinks":            {"true"},
	"externalTrafficPolicy":         {"Cluster"},
	"failedJobsHistoryLimit":        {"1"},
	"failurePolicy":                 {"Fail"},
	"failureThreshold":              {"3"},
	"imagePullPolicy":               {"IfNotPresent", "Always"},
	"internalTrafficPolicy":         {"Cluster"},
	"kubernetes.io/metadata.name":   nil,
	"listKind":                      nil,
	"manualSelector":                {"false"},
	"matchPolicy":                   {"Equivalent"},
	"maxSurge":                      {"25%", "0"},
	"maxUnavailable":                {"25%", "1"},
	"minReplicas":                   {"1"},
	"parallelism":                   {"1"},
	"partition":                     {"0"},
	"path":                          {"/"},
	"periodSeconds":                 {"10"},
	"persistentVolumeReclaimPolicy": {"Retain"},
	"podManagementPolicy":           {"OrderedReady"},
	"podReplacementPolicy":          {"TerminatingOrFailed"},
	"policyTypes":                   nil,
	"preemptionPolicy":              {"PreemptLowerPriority"},
	"progressDeadlineSeconds":       {"600"},
	"protocol":                      {"TCP"},
	"reclaimPolicy":                 {"Delete"},
	"reinvocationPolicy":            {"Never"},
	"replicas":                      {"1"},
	"restartPolicy":                 {"Always"},
	"revisionHistoryLimit":          {"10"},
	"schedulerName":                 {"default-scheduler"},
	"scheme":                        {"HTTP"},
	"serviceAccount":                nil,
	"sessionAffinity":               {"None"},
	"singular":                      nil,
	"strategy":                      {"None"},
	"successThreshold":              {"1"},
	"successfulJobsHistoryLimit":    {"3"},
	"suspend":                       {"false"},
	"targetPort":                    nil,
	"terminationGracePeriodSeconds": {"30"},
	"terminationMessagePath":        {"/dev/termination-log"},
	"terminationMessagePolicy":      {"File"},
	"timeoutSeconds":                {"1", "10"},
	"type":                          {"", "ClusterIP", "Opaque", "RollingUpdate"},
	"volumeBindingMode":             {"Immediate"},
	"volumeMode":                    {"Filesystem"},
	"whenDeleted":                   {"Retain"},
	"whenScaled":                    {"Retain"},
}

// isDefault reports whether the server, not a person, most likely gave a field
// its value. An entry of defaults with no values is derived from other fields.
func (t *Tree) isDefault(n *node) bool {
	if t.sides.ID.IsCustomResource() {
		return false
	}
	if isEmpty(n.live.v) && n.step.Name != "emptyDir" {
		return true
	}
	values, known := defaults[n.step.Name]
	if !known {
		return false
	}
	userKey := n.parent.isMetadataMap() && !strings.Contains(n.step.Name, "/") || n.parent.step.Name == "data"
	return !userKey && (values == nil || slices.Contains(values, fmt.Sprint(n.live.v)))
}
