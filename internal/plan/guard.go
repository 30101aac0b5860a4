package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// IsGuardedKind reports whether an object's kind has a hold of its own.
func IsGuardedKind(id object.ID) bool {
	return slices.Contains(storageKinds, id.GroupKind()) || slices.Contains(containerKinds, id.GroupKind())
}

// PruneAction is what becomes of an object that has left Git.
type PruneAction int

// The fates.
const (
	// Forget drops the entry: the object there now is not the one that the agent made.
	Forget PruneAction = iota
	// Release takes the agent's labels off, and leaves the object running.
	Release
	// Await waits for a deletion that is under way.
	Await
	// Delete is subject to the holds for data loss.
	Delete
)

// Self is the agent, which never prunes itself.
type Self struct {
	Name, Namespace string
	// Referenced are the objects that its configuration names.
	Referenced map[object.ID]bool
}

var pruneAnnotation = field.NewPath("metadata", "annotations", object.PruneAnnotation).String()

// AllowsDataLoss reports whether Git lifted the holds for data loss. An annotation that was set in the cluster lifts none.
func AllowsDataLoss(entry *inventory.Entry, live object.Live) bool {
	return live.Marks.AllowDataLoss && entry.IsDeclared(pruneAnnotation)
}

// SelectPruneAction decides on a live object that has left Git. The text says why it is released.
func SelectPruneAction(entry *inventory.Entry, live object.Live, meta metav1.ObjectMeta, self Self) (PruneAction, string) {
	ours := live.Agent == self.Name && (live.UID == entry.UID || entry.UID == "" && live.Applied)
	switch keepMark := object.FindKeepMark(meta.Labels, meta.Annotations); {
	case !ours:
		return Forget, ""
	case live.Terminating:
		return Await, ""
	case keepMark != "":
		return Release, "it is marked " + keepMark
	case entry.Keep:
		return Release, "Git marked it to be kept"
	case self.Includes(entry.ID, meta.Labels):
		return Release, "Trueup never prunes itself or a system namespace"
	case self.Referenced[entry.ID]:
		return Release, "the agent's configuration refers to it"
	default:
		return Delete, ""
	}
}

// FindKindHolds returns the holds that follow from an object's kind and marks alone.
func FindKindHolds(live object.Live, allowsDataLoss bool) (holds inventory.Holds) {
	if slices.Contains(storageKinds, live.ID.GroupKind()) && !allowsDataLoss {
		holds = append(holds, inventory.Hold{Reason: inventory.HoldsData})
	}
	if live.Marks.ConfirmPrune {
		holds = append(holds, inventory.Hold{Reason: inventory.ConfirmationRequired})
	}
	return holds
}

// NeedsContent reports whether the holds on an object's deletion depend on more than the watch cache has.
func NeedsContent(entry *inventory.Entry, cached object.Live) bool {
	return IsGuardedKind(entry.ID) || entry.GroupKind() == object.StatefulSet || mayHaveForeignData(entry, cached)
}

// Includes reports whether an object is part of the agent or of the cluster's own ground.
func (s Self) Includes(id object.ID, labels map[string]string) bool {
	if id.GroupKind() == object.Namespace {
		return slices.Contains([]string{s.Namespace, "default", "kube-system", "kube-public", "kube-node-lease"}, id.Name)
	}
	near := id.Namespace == s.Namespace || id.Group == "rbac.authorization.k8s.io"
	return near && (id.Name == s.Name || labels["app.kubernetes.io/name"] == "trueup")
}

// IsIgnorableInNamespace reports whether an unprotected object in a namespace is only there
// because Kubernetes put it there, or because its owner is.
func IsIgnorableInNamespace(id object.ID, meta metav1.ObjectMeta, namespaced func(metav1.OwnerReference) bool) bool {
	switch kind := id.GroupKind().String(); {
	case meta.DeletionTimestamp != nil:
		return true
	case kind == "Event", kind == "Event.events.k8s.io":
		return true
	case kind == "ServiceAccount" && id.Name == "default", kind == "ConfigMap" && id.Name == "kube-root-ca.crt":
		return true
	case kind == "Endpoints" && slices.ContainsFunc(meta.ManagedFields, isControlPlane):
		return true
	default:
		// An owner in the namespace is judged in its own right.
		return slices.ContainsFunc(meta.OwnerReferences, namespaced)
	}
}

func isControlPlane(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "kube-controller-manager"
}
