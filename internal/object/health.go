package object

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// HealthStatus is how far an object has got with what it was asked to be.
type HealthStatus string

// The degrees of wellness.
const (
	Healthy  HealthStatus = "Healthy"
	Unready  HealthStatus = "Unready"
	Degraded HealthStatus = "Degraded"
)

// Health says why an object is not healthy. The zero value is none.
type Health struct {
	Status HealthStatus
	Reason string
}

// GetReason returns why the object id is not healthy. If isSensitive, it withholds text that an operator or a Pod chose.
func (a Health) GetReason(id ID, isSensitive bool) string {
	if isSensitive && a.Reason != "" && (id.IsCustomResource() || id.GroupKind() == Pod || id.GroupKind() == CRD) {
		return "see its status, which is withheld as the object has secret values"
	}
	return a.Reason
}

// diagnose follows kstatus. top is the object, field by field.
func diagnose(id ID, meta metav1.ObjectMeta, top map[string]json.RawMessage) Health {
	if top["status"] == nil || id.Kind == "Ingress" || id.GroupKind() == Namespace {
		return Health{}
	}
	slim := map[string]json.RawMessage{"status": top["status"]}
	if !id.IsCustomResource() && id.GroupKind() != CRD && top["spec"] != nil {
		slim["spec"] = top["spec"]
	}
	content, err := Decode(Encode(slim))
	if err != nil {
		return Health{}
	}
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(id.GroupKind().WithVersion("v1"))
	u.SetGeneration(meta.Generation)
	u.SetCreationTimestamp(meta.CreationTimestamp)

	result, err := status.Compute(u)
	switch suspended, _, _ := unstructured.NestedBool(content, "spec", "suspend"); {
	case err != nil:
		// Its status follows no convention, and so says nothing.
		return Health{}
	case id.GroupKind() == Job && suspended:
		return Health{}
	case id.GroupKind() == Job && strings.HasPrefix(result.Message, "Job in progress"):
		// To kstatus a Job that runs is as good as one that has finished.
		return Health{Unready, "it has not finished"}
	case result.Status == status.CurrentStatus:
		return Health{}
	}
	ailment := Health{Unready, result.Message}
	if result.Status == status.FailedStatus {
		ailment.Status = Degraded
	}
	if len(result.Conditions) > 0 && (id.IsCustomResource() || result.Conditions[0].Reason == "LatestGenerationNotObserved") {
		// An operator's own message may quote anything, a secret too.
		ailment.Reason = result.Conditions[0].Reason
	}
	return ailment
}
