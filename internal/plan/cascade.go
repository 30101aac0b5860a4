package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

var (
	storageKinds   = []schema.GroupKind{object.PersistentVolumeClaim, object.PersistentVolume, object.VolumeSnapshot, object.VolumeSnapshotContent}
	containerKinds = []schema.GroupKind{object.Namespace, object.CRD}

	// ProtectedKinds are searched for dependents before every deletion.
	ProtectedKinds = slices.Concat(storageKinds, containerKinds, []schema.GroupKind{object.Secret, object.ConfigMap})
)

// MayOwnAnyKind reports whether every kind must be searched for the dependents of an object: an operator can create anything.
func MayOwnAnyKind(live object.Live) bool { return live.ID.IsCustomResource() && live.HasController }

// ClassifyDependent returns why an object must not be deleted along with its owner or its namespace.
// isKeptInGit is whether Git has a keep mark for it, which the live object may lack.
func (s Self) ClassifyDependent(id object.ID, meta metav1.ObjectMeta, isKeptInGit bool) object.Protection {
	switch marks := object.ReadMarks(meta.Labels, meta.Annotations); {
	case meta.DeletionTimestamp != nil:
		return object.Unprotected
	case isKeptInGit || marks.Keep || marks.ConfirmPrune || s.Includes(id, meta.Labels) || s.Referenced[id]:
		return object.ProtectedByMark
	case IsGuardedKind(id) && !isEphemeralClaim(id, meta), s.managesForeignData(id, meta):
		return object.ProtectedData
	}
	return object.Unprotected
}

// isEphemeralClaim recognises a generic ephemeral volume, which every restart of its Pod discards.
func isEphemeralClaim(id object.ID, meta metav1.ObjectMeta) bool {
	owner := metav1.GetControllerOfNoCopy(&meta)
	return id.GroupKind() == object.PersistentVolumeClaim && owner != nil &&
		object.GetOwnerKind(*owner) == object.Pod && strings.HasPrefix(id.Name, owner.Name+"-")
}

// managesForeignData reports whether an object is a Secret or ConfigMap of the agent's that another manager has filled.
func (s Self) managesForeignData(id object.ID, meta metav1.ObjectMeta) bool {
	isAgent := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == s.Name }
	return hasDataSections(id) && slices.ContainsFunc(meta.ManagedFields, isAgent) && slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return !isAgent(entry) && entry.FieldsV1 != nil && ownsData(entry)
	})
}

func ownsData(entry metav1.ManagedFieldsEntry) bool {
	var sections map[string]map[string]json.RawMessage
	if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &sections) != nil {
		return false
	}
	return slices.ContainsFunc([]string{"f:data", "f:binaryData", "f:stringData"}, func(section string) bool {
		delete(sections[section], ".")
		return len(sections[section]) > 0
	})
}

// FindCascadeHolds returns the holds for what Kubernetes would delete along with live. live.JSON is needed
// for a StatefulSet and a CRD. allowsDataLoss lifts the holds for data, and never those for a mark.
func FindCascadeHolds(live object.Live, graph *object.OwnerGraph, allowsDataLoss bool) inventory.Holds {
	dependents, mayOwnClaims := graph.ByOwner[live.UID], MayOwnAnyKind(live)
	switch live.ID.GroupKind() {
	case object.StatefulSet:
		set := decodeStatefulSet(live.JSON)
		if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
			mayOwnClaims = len(set.Spec.VolumeClaimTemplates) > 0
			dependents = slices.Concat(dependents, listClaims(set, graph, func(int32) bool { return true }))
		}
	case object.CRD:
		if crd, err := object.Decode(live.JSON); err == nil {
			dependents = slices.Concat(dependents, graph.ByOwnerKind[object.ReadDefinition(crd).Kind])
		}
	}
	return buildCascadeHolds(dependents, graph, mayOwnClaims, allowsDataLoss)
}

func buildCascadeHolds(dependents []object.Dependent, graph *object.OwnerGraph, mayOwnClaims, allowsDataLoss bool) (holds inventory.Holds) {
	byProtection := map[object.Protection][]object.ID{}
	for _, dependent := range dependents {
		// A Namespace or a CRD may contain kept objects.
		if !allowsDataLoss || dependent.Protection == object.ProtectedByMark || slices.Contains(containerKinds, dependent.ID.GroupKind()) {
			byProtection[dependent.Protection] = append(byProtection[dependent.Protection], dependent.ID)
		}
	}
	if ids := byProtection[object.ProtectedData]; len(ids) > 0 {
		holds = append(holds, inventory.CascadesToData.WithCause(JoinIDs(ids)))
	}
	if ids := byProtection[object.ProtectedByMark]; len(ids) > 0 {
		holds = append(holds, inventory.CascadesToKept.WithCause(JoinIDs(ids)))
	}
	if unreadable := graph.UnreadableKind; !allowsDataLoss && (unreadable == object.PersistentVolumeClaim || mayOwnClaims && !unreadable.Empty()) {
		holds = append(holds, inventory.DependentsUnknown.WithCause(graph.UnreadableKind.String()))
	}
	return holds
}

// ScaleDown is a write that removes replicas of a StatefulSet whose retention policy then deletes their claims.
type ScaleDown struct{ before, after appsv1.StatefulSet }

// FindScaleDown returns nil unless step is one.
func FindScaleDown(live object.Live, step ObjectPlan) *ScaleDown {
	s := ScaleDown{decodeStatefulSet(live.JSON), decodeStatefulSet(object.Encode(step.Body))}
	// A field that the write neither sets nor removes keeps its value.
	isRemoved := func(names ...string) bool {
		return slices.ContainsFunc(step.Removes, func(path field.Path) bool { return field.NewPath(names...).Overlaps(path) })
	}
	if s.after.Spec.Replicas == nil && !isRemoved("spec", "replicas") {
		s.after.Spec.Replicas = s.before.Spec.Replicas
	}
	if s.after.Spec.Ordinals == nil && !isRemoved("spec", "ordinals") {
		s.after.Spec.Ordinals = s.before.Spec.Ordinals
	}
	deletesClaims := live.DeletesClaimsOnScale && !isRemoved("spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
	if policy := s.after.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil && policy.WhenScaled != "" {
		deletesClaims = policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	}
	start, end := getOrdinals(s.before)
	if newStart, newEnd := getOrdinals(s.after); !deletesClaims || start == end || newStart <= start && end <= newEnd {
		return nil
	}
	return &s
}

// FindHolds returns the holds for the claims of the removed replicas.
func (s ScaleDown) FindHolds(graph *object.OwnerGraph, allowsDataLoss bool) inventory.Holds {
	start, end := getOrdinals(s.before)
	newStart, newEnd := getOrdinals(s.after)
	claims := listClaims(s.before, graph, func(ordinal int32) bool {
		return start <= ordinal && ordinal < end && (ordinal < newStart || newEnd <= ordinal)
	})
	return buildCascadeHolds(claims, graph, len(s.before.Spec.VolumeClaimTemplates) > 0, allowsDataLoss)
}

func decodeStatefulSet(data []byte) (set appsv1.StatefulSet) {
	// The API server refuses an object that does not decode.
	_ = json.Unmarshal(data, &set)
	return set
}

// getOrdinals returns the half-open range of a StatefulSet's replicas.
func getOrdinals(set appsv1.StatefulSet) (start, end int32) {
	if set.Spec.Ordinals != nil {
		start = set.Spec.Ordinals.Start
	}
	if set.Spec.Replicas == nil {
		return start, start + 1
	}
	return start, start + *set.Spec.Replicas
}

// listClaims goes by name, as the controller may not have set the owner references yet.
func listClaims(set appsv1.StatefulSet, graph *object.OwnerGraph, includes func(ordinal int32) bool) (claims []object.Dependent) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		prefix := template.Name + "-" + set.Name + "-"
		for _, claim := range graph.Claims {
			if suffix, found := strings.CutPrefix(claim.ID.Name, prefix); found {
				if ordinal, err := strconv.ParseUint(suffix, 10, 31); err == nil && includes(int32(ordinal)) {
					claims = append(claims, claim)
				}
			}
		}
	}
	return claims
}

// JoinIDs names the first few of ids in order, and counts the rest.
func JoinIDs(ids []object.ID) string {
	var names []string
	for _, id := range slices.Compact(slices.SortedFunc(slices.Values(ids), object.Compare)) {
		names = append(names, id.String())
	}
	return joinNames(names)
}

func joinNames(names []string) string {
	const maxNames = 5
	if len(names) <= maxNames {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
}
