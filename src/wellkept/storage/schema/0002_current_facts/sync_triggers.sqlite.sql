-- In a namespace that has been synced, every change to what a record's line holds marks its seq in `sync_records`.
-- Triggers do this so that no writer can omit it. A link belongs to the line of its source.
CREATE VIEW sync_marks (namespace, seq) AS SELECT NULL, NULL;
CREATE TRIGGER mark_seq INSTEAD OF INSERT ON sync_marks BEGIN
    INSERT INTO sync_records SELECT namespace, NEW.seq, 1, 0 FROM sync_identities WHERE namespace = NEW.namespace
    ON CONFLICT (namespace, seq) DO UPDATE SET change_count = sync_records.change_count + 1;
END;

CREATE TRIGGER records_insert AFTER INSERT ON records BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.seq);
END;
CREATE TRIGGER records_update AFTER UPDATE ON records BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.seq);
END;
CREATE TRIGGER records_delete AFTER DELETE ON records BEGIN
    INSERT INTO sync_marks VALUES (OLD.namespace, OLD.seq);
END;
CREATE TRIGGER receipts_insert AFTER INSERT ON receipts BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.seq);
END;
CREATE TRIGGER receipts_delete AFTER DELETE ON receipts BEGIN
    INSERT INTO sync_marks VALUES (OLD.namespace, OLD.seq);
END;
CREATE TRIGGER links_insert AFTER INSERT ON links WHEN NEW.automatic = 0 BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.source);
END;
CREATE TRIGGER links_update AFTER UPDATE ON links WHEN NEW.automatic = 0 BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.source);
END;
CREATE TRIGGER links_delete AFTER DELETE ON links WHEN OLD.automatic = 0 BEGIN
    INSERT INTO sync_marks VALUES (OLD.namespace, OLD.source);
END;
CREATE TRIGGER link_changes_insert AFTER INSERT ON link_changes BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.source);
END;
CREATE TRIGGER link_changes_update AFTER UPDATE ON link_changes BEGIN
    INSERT INTO sync_marks VALUES (NEW.namespace, NEW.source);
END;
CREATE TRIGGER channels_update AFTER UPDATE ON channels
WHEN (OLD.name, OLD.deleted_at, OLD.renamed_at, OLD.restored_at)
    IS NOT (NEW.name, NEW.deleted_at, NEW.renamed_at, NEW.restored_at) BEGIN
    INSERT INTO sync_marks SELECT namespace, seq FROM records
    WHERE namespace = NEW.namespace AND kind = 'message' AND channel_id = NEW.id
    AND EXISTS (SELECT 1 FROM sync_identities WHERE namespace = NEW.namespace);
END;
