-- In a namespace that has been synced, every change to what a record's line holds marks its seq in `sync_records`.
-- Triggers do this so that no writer can omit it. A link belongs to the line of its source.
CREATE FUNCTION mark_seq(changed_namespace text, changed_seq BIGINT) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO sync_records SELECT namespace, changed_seq, 1, 0 FROM sync_identities WHERE namespace = changed_namespace
    ON CONFLICT (namespace, seq) DO UPDATE SET change_count = sync_records.change_count + 1;
END $$;
CREATE FUNCTION mark_record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM mark_seq(coalesce(NEW.namespace, OLD.namespace), coalesce(NEW.seq, OLD.seq));
    RETURN NULL;
END $$;
CREATE FUNCTION mark_link() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM mark_seq(coalesce(NEW.namespace, OLD.namespace), coalesce(NEW.source, OLD.source));
    RETURN NULL;
END $$;
CREATE FUNCTION mark_messages() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM mark_seq(namespace, seq) FROM records
    WHERE namespace = NEW.namespace AND kind = 'message' AND channel_id = NEW.id
    AND EXISTS (SELECT 1 FROM sync_identities WHERE namespace = NEW.namespace);
    RETURN NULL;
END $$;

CREATE TRIGGER sync AFTER INSERT OR UPDATE OR DELETE ON records FOR EACH ROW EXECUTE FUNCTION mark_record();
CREATE TRIGGER sync AFTER INSERT OR DELETE ON receipts FOR EACH ROW EXECUTE FUNCTION mark_record();
CREATE TRIGGER sync AFTER INSERT OR UPDATE ON link_changes FOR EACH ROW EXECUTE FUNCTION mark_link();
CREATE TRIGGER sync AFTER INSERT OR UPDATE ON links FOR EACH ROW WHEN (NEW.automatic = 0) EXECUTE FUNCTION mark_link();
CREATE TRIGGER sync_delete AFTER DELETE ON links FOR EACH ROW WHEN (OLD.automatic = 0) EXECUTE FUNCTION mark_link();
CREATE TRIGGER sync AFTER UPDATE ON channels FOR EACH ROW WHEN (
    (OLD.name, OLD.deleted_at, OLD.renamed_at, OLD.restored_at)
    IS DISTINCT FROM (NEW.name, NEW.deleted_at, NEW.renamed_at, NEW.restored_at)
) EXECUTE FUNCTION mark_messages();
