package object

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Live is an object as the cluster holds it.
type Live struct {
	ID              ID
	UID             types.UID
	ResourceVersion string
	// Fingerprint covers the content and who owns it, but not the status.
	Fingerprint Digest
	// Agent and Sync are the values of Trueup's labels.
	Agent, Sync string
	// Applied is whether the agent that the label names has applied the object.
	// A controller that copies labels to its children cannot copy that.
	Applied     bool
	Terminating bool
	Marks       Marks
	Wave        Wave
	// DeletesClaimsOnScale is as in Desired.
	DeletesClaimsOnScale bool
	// HasController is whether anything but the agent has written to the object or its status.
	HasOwners, HasFinalizers, HasController bool
	Health                                  Health
	// JSON is the whole object, or nil where the fingerprint is all that is kept.
	JSON []byte
}

// IsManagedBy reports whether the object has the agent's label and apply entry.
func (l Live) IsManagedBy(agent string) bool {
	return l.Agent == agent && l.Applied
}

// ReadLive summarises an object in the server's JSON.
func ReadLive(kind schema.GroupKind, data []byte, key Key) (Live, error) {
	var top map[string]json.RawMessage
	if err := json.Unmarshal(data, &top); err != nil {
		return Live{}, fmt.Errorf("decode %s: %w", kind, err)
	}
	var meta metav1.ObjectMeta
	if err := json.Unmarshal(top["metadata"], &meta); err != nil {
		return Live{}, fmt.Errorf("decode the metadata of %s: %w", kind, err)
	}
	live := Live{
		ID:              NewID(kind, meta),
		UID:             meta.UID,
		ResourceVersion: meta.ResourceVersion,
		Agent:           meta.Labels[AgentLabel],
		Sync:            meta.Labels[SyncLabel],
		Terminating:     meta.DeletionTimestamp != nil,
		Marks:           ReadMarks(meta.Labels, meta.Annotations),
		HasOwners:       len(meta.OwnerReferences) > 0,
		HasFinalizers:   len(meta.Finalizers) > 0,
		HasController:   len(meta.Finalizers) > 0 || len(top["status"]) > len("null"),
		JSON:            data,
	}
	live.DeletesClaimsOnScale = kind == StatefulSet && bytes.Contains(top["spec"], []byte(`"whenScaled":"Delete"`))
	live.Wave, _ = readWave(meta.Annotations)

	live.Health = diagnose(live.ID, meta, top)

	var parts [][]byte
	for _, entry := range meta.ManagedFields {
		if entry.Manager == live.Agent && entry.Operation == metav1.ManagedFieldsOperationApply {
			live.Applied = true
		}
		live.HasController = live.HasController || entry.Manager != live.Agent
		if entry.Subresource != "status" && entry.FieldsV1 != nil {
			parts = append(parts, []byte(entry.Manager), entry.FieldsV1.GetRawBytes())
		}
	}
	meta.ResourceVersion, meta.Generation, meta.ManagedFields = "", 0, nil
	parts = append(parts, Encode(&meta))
	for _, name := range slices.Sorted(maps.Keys(top)) {
		// The items of a list come without apiVersion and kind.
		if name != "apiVersion" && name != "kind" && name != "metadata" && name != "status" {
			parts = append(parts, []byte(name), top[name])
		}
	}
	live.Fingerprint = key.Sum(parts...)
	return live, nil
}

// NewID returns the identity of an object of the given kind.
func NewID(kind schema.GroupKind, meta metav1.ObjectMeta) ID {
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: meta.Namespace, Name: meta.Name}
}

// DecodeMetadata decodes the metadata of an object in the server's JSON.
func DecodeMetadata(data []byte) (metav1.ObjectMeta, error) {
	var partial metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &partial); err != nil {
		return metav1.ObjectMeta{}, fmt.Errorf("decode metadata: %w", err)
	}
	return partial.ObjectMeta, nil
}
